# A made-up cluster under Karpenter, with three DaemonSets that are not running yet.
apiVersion: v1
kind: List
items:
  - kind: Node
    metadata:
      name: ip-10-0-1-11.eu-west-1.compute.internal
      labels: &large
        {node.kubernetes.io/instance-type: m7i.large, karpenter.sh/nodepool: web, karpenter.k8s.aws/instance-cpu: "2"}
    status: {allocatable: {cpu: 1930m, memory: 7100Mi, pods: 29}}
  - kind: Node
    metadata: {name: ip-10-0-1-12.eu-west-1.compute.internal, labels: *large}
    status: {allocatable: {cpu: 1930m, memory: 6900Mi, pods: 29}}
  - kind: Node
    metadata:
      name: ip-10-0-2-21.eu-west-1.compute.internal
      labels:
        {node.kubernetes.io/instance-type: m7i.4xlarge, karpenter.sh/nodepool: web, karpenter.k8s.aws/instance-cpu: "16"}
    status: {allocatable: {cpu: 15890m, memory: 59Gi, pods: 234}}
  - kind: Node
    metadata:
      name: ip-10-0-3-31.eu-west-1.compute.internal
      labels:
        {node.kubernetes.io/instance-type: r7i.16xlarge, karpenter.sh/nodepool: batch, karpenter.k8s.aws/instance-cpu: "64"}
    status: {allocatable: {cpu: 63770m, memory: 486Gi, pods: 737}}

  - kind: Namespace
    metadata: {name: agents, labels: {nodeshare.io/enabled: "true"}}
  - kind: Pod
    metadata: {name: web-0, namespace: shop}
    spec:
      nodeName: ip-10-0-1-11.eu-west-1.compute.internal
      containers: [{name: web, resources: {requests: {cpu: 1, memory: 2Gi}}}]
  - kind: DaemonSet
    metadata: {name: cni, namespace: agents}
    spec:
      template:
        metadata:
          annotations: {nodeshare.io/request-cpu: 50m + 1%}
        spec:
          containers: [{name: cni, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
  - kind: DaemonSet
    metadata: {name: logs, namespace: agents}
    spec:
      template:
        metadata:
          annotations: {nodeshare.io/request-memory: 64Mi + 0.5%, nodeshare.io/limit-memory: 2x request}
        spec:
          containers: [{name: shipper, resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}}]
  - kind: DaemonSet
    metadata: {name: exporter, namespace: agents}
    spec:
      template:
        spec:
          containers: [{name: exporter, resources: {requests: {cpu: 10m, memory: 32Mi}}}]
