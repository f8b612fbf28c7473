# Rendered from manifests/chart by `make manifests`. Edit the chart, not this file.
# Kubernetes adds these rules to its own roles. Whoever may edit a workload may already set its size.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshare-view
  labels:
    app.kubernetes.io/name: nodeshare
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [nodeshare.io]
    resources: [sizingpolicies, sizingpolicies/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshare-edit
  labels:
    app.kubernetes.io/name: nodeshare
    # `admin` includes `edit`, and `edit` includes `view`.
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [nodeshare.io]
    resources: [sizingpolicies]
    verbs: [create, update, patch, delete, deletecollection]
