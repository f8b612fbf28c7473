# Three pods that were created while the webhook was down, for the example in resizer.md.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: logging, labels: {nodeshare.io/enabled: "true"}}}
  - {apiVersion: v1, kind: Node, metadata: {name: small}, status: {allocatable: {cpu: "2", memory: 4Gi}}}
  - {apiVersion: v1, kind: Node, metadata: {name: medium}, status: {allocatable: {cpu: "8", memory: 32Gi}}}
  - {apiVersion: v1, kind: Node, metadata: {name: large}, status: {allocatable: {cpu: "64", memory: 256Gi}}}
  - apiVersion: nodeshare.io/v1alpha1
    kind: SizingPolicy
    metadata: {name: agent, namespace: logging}
    spec:
      selector: {matchLabels: {app: agent}}
      settings: {request-cpu: 5%, limit-memory: 128Mi + 1%}
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: &metadata
      name: agent-4kq8z
      namespace: logging
      labels: {app: agent}
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: "1", controller: true}]
    spec:
      nodeName: small
      containers: &containers
        - name: agent
          resources: &resources {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 256Mi}}
    status:
      phase: Running
      containerStatuses: [{name: agent, state: {running: {}}, resources: *resources}]
  - <<: *pod
    metadata: {<<: *metadata, name: agent-b7x2m}
    spec: {nodeName: medium, containers: *containers}
  - <<: *pod
    metadata: {<<: *metadata, name: agent-w9c5d}
    spec: {nodeName: large, containers: *containers}
