# Memory for per-CPU maps on every core, and no CPU throttling.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ebpf-agent
spec:
  selector:
    matchLabels: {app: ebpf-agent}
  template:
    metadata:
      labels:
        app: ebpf-agent
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/basis: capacity
        nodeshare.io/request-cpu: 50m + 10m per cpu
        nodeshare.io/limit-cpu: none
        nodeshare.io/request-memory: 128Mi + 8Mi per cpu
        nodeshare.io/limit-memory: 1.5x request
    spec:
      containers:
        - name: agent
          image: registry.example/ebpf-agent:1
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 500m, memory: 512Mi}
