# Rendered from manifests/chart by `make manifests`. Edit the chart, not this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeshare
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeshare
  labels:
    app.kubernetes.io/name: nodeshare
rules:
  # What sizing reads. `get` is for an object whose watch event has not arrived yet.
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [nodeshare.io]
    resources: [sizingpolicies]
    verbs: [list, watch]
  - apiGroups: [nodeshare.io]
    resources: [sizingpolicies/status]
    verbs: [patch]
  # For `fit`, the status of policies and the resizer.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # The resizer, which records its target in an annotation before it resizes.
  - apiGroups: [""]
    resources: [pods, pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeshare
  labels:
    app.kubernetes.io/name: nodeshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeshare
subjects:
  - kind: ServiceAccount
    name: nodeshare
    namespace: "nodeshare-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeshare
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodeshare]
    verbs: [get, update]
  # The Lease is not shipped, because Argo CD leaves Leases out of a sync.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeshare
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodeshare
subjects:
  - kind: ServiceAccount
    name: nodeshare
    namespace: "nodeshare-system"
