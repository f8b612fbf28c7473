apiVersion: v1
kind: ServiceAccount
{{ include "nodeshare.metadata" (list $ "nodeshare") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "nodeshare.clusterMetadata" (list $ "nodeshare") }}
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
  {{- if .Values.resizer.enabled }}
  # The resizer, which records its target in an annotation before it resizes.
  - apiGroups: [""]
    resources: [pods, pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
{{ include "nodeshare.binding" (list $ "nodeshare" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "nodeshare.metadata" (list $ "nodeshare") }}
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
{{ include "nodeshare.binding" (list $ "nodeshare" "Role") }}
