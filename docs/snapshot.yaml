# A made-up cluster, cut down to what the reports read. The examples in these pages run against it.
apiVersion: v1
kind: List
items:
  - kind: Node
    apiVersion: v1
    metadata: {name: small-1, labels: &medium {node.kubernetes.io/instance-type: t3.medium}}
    status: &small
      allocatable: {cpu: 1930m, memory: 3388304Ki, pods: 17}
      conditions: &ready [{type: Ready, status: "True"}]
  - {kind: Node, apiVersion: v1, metadata: {name: small-2, labels: *medium}, status: *small}
  - {kind: Node, apiVersion: v1, metadata: {name: small-3, labels: *medium}, status: *small}
  - kind: Node
    apiVersion: v1
    metadata: {name: gpu-1, labels: {pool: gpu, node.kubernetes.io/instance-type: g5.16xlarge}}
    status:
      allocatable:
        {cpu: 64, memory: 263679048Ki, pods: 110, tencent.com/vcuda-core: 200, tencent.com/vcuda-memory: 118}
      conditions: *ready

  - kind: Pod
    apiVersion: v1
    metadata: {name: web-0, namespace: shop}
    spec:
      nodeName: small-1
      containers: [{name: web, resources: {requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 1, memory: 2Gi}}}]
    status: {startTime: "2026-03-01T08:00:00Z"}
  - kind: Pod
    apiVersion: v1
    metadata: {name: import-x7kq2, namespace: batch}
    spec:
      nodeName: small-1
      priority: -10
      initContainers: [{name: unpack, resources: {requests: {memory: 1Gi}}}]
      containers: [{name: import, resources: {requests: {cpu: 900m, memory: 256Mi}}}]
    status: {startTime: "2026-03-01T09:30:00Z"}
  - kind: Pod
    apiVersion: v1
    metadata:
      name: infer-0
      namespace: ml
      annotations: {tencent.com/predicate-gpu-idx-0: "1", tencent.com/gpu-assigned: "true"}
    spec:
      nodeName: gpu-1
      containers:
        - name: infer
          resources:
            limits: {cpu: 16, memory: 96Gi, tencent.com/vcuda-core: 30, tencent.com/vcuda-memory: 16}
  - kind: Pod
    apiVersion: v1
    metadata:
      name: logs-b2m9d
      namespace: logging
      labels: {app: logs}
      ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]
    spec:
      nodeName: gpu-1
      containers: &logs [{name: shipper, resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {memory: 1Gi}}}]
    status: {phase: Running}

  - kind: Namespace
    apiVersion: v1
    metadata: {name: logging, labels: {nodeshare.io/enabled: "true"}}
  - kind: DaemonSet
    apiVersion: apps/v1
    metadata: {name: logs, namespace: logging}
    spec:
      template:
        metadata: {labels: {app: logs}}
        spec: {nodeSelector: {pool: gpu}, containers: *logs}

  - kind: NodeResourceTopology
    apiVersion: topology.node.k8s.io/v1alpha2
    metadata: {name: gpu-1}
    attributes: [{name: topologyManagerPolicy, value: single-numa-node}]
    zones:
      - name: node-0
        type: Node
        costs: [{name: node-0, value: 10}, {name: node-1, value: 21}]
        resources: [{name: cpu, capacity: 32, allocatable: 32, available: 16}]
      - name: node-1
        type: Node
        costs: [{name: node-0, value: 21}, {name: node-1, value: 10}]
        resources: [{name: cpu, capacity: 32, allocatable: 32, available: 32}]
