# Three node shapes, for `--snapshot` and for a control plane without kubelets.
apiVersion: v1
kind: Node
metadata:
  name: small
  labels: {kubernetes.io/os: linux, pool: general}
status:
  capacity: {cpu: "2", memory: 3943312Ki, ephemeral-storage: 20959212Ki, pods: "17"}
  allocatable: {cpu: 1930m, memory: 3388304Ki, ephemeral-storage: "18242267924", pods: "17"}
---
apiVersion: v1
kind: Node
metadata:
  name: medium
  labels: {kubernetes.io/os: linux, pool: general}
status:
  capacity: {cpu: "16", memory: 64923072Ki, ephemeral-storage: 104845292Ki, pods: "110"}
  allocatable: {cpu: 15890m, memory: 61923776Ki, ephemeral-storage: "95551679124", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: large
  labels: {kubernetes.io/os: linux, pool: gpu}
status:
  capacity: {cpu: "192", memory: 791674880Ki, ephemeral-storage: 524275692Ki, pods: "250", nvidia.com/gpu: "8"}
  allocatable: {cpu: 191450m, memory: 783101952Ki, ephemeral-storage: "483172476948", pods: "250", nvidia.com/gpu: "8"}
