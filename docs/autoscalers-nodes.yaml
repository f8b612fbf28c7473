# Nodes of one NodePool, for the examples in autoscalers.md.
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "2"}
status:
  capacity: {cpu: "2", memory: 8Gi, pods: "110"}
  allocatable: {cpu: 1930m, memory: 7Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-4
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "4"}
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  allocatable: {cpu: 3920m, memory: 15Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-8
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "8"}
status:
  capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  allocatable: {cpu: 7910m, memory: 30Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-16
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "16"}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  allocatable: {cpu: 15890m, memory: 60Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-32
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "32"}
status:
  capacity: {cpu: "32", memory: 128Gi, pods: "110"}
  allocatable: {cpu: 31850m, memory: 120Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-64
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "64"}
status:
  capacity: {cpu: "64", memory: 256Gi, pods: "110"}
  allocatable: {cpu: 63770m, memory: 240Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-96
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "96"}
status:
  capacity: {cpu: "96", memory: 384Gi, pods: "110"}
  allocatable: {cpu: 95690m, memory: 360Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-192
  labels: {karpenter.sh/nodepool: default, karpenter.k8s.aws/instance-cpu: "192"}
status:
  capacity: {cpu: "192", memory: 768Gi, pods: "110"}
  allocatable: {cpu: 191450m, memory: 720Gi, pods: "110"}
