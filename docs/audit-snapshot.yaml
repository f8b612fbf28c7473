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
    metadata: {name: agent-4kq8z, namespace: logging, labels: {app: agent}}
    spec:
      nodeName: small
      containers: &containers
        - name: agent
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 256Mi}}
    status: {phase: Running}
  - <<: *pod
    metadata: {name: agent-b7x2m, namespace: logging, labels: {app: agent}}
    spec: {nodeName: medium, containers: *containers}
  - <<: *pod
    metadata: {name: agent-w9c5d, namespace: logging, labels: {app: agent}}
    spec: {nodeName: large, containers: *containers}
