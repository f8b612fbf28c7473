# Memory for the maps of every core, and a CPU limit that also sets the number of Go's threads.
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
        nodeshare.io/limit-cpu: 1 + 30m per cpu
        nodeshare.io/request-memory: 128Mi + 8Mi per cpu
        nodeshare.io/limit-memory: 512Mi + 12Mi per cpu
    spec:
      containers:
        - name: agent
          image: registry.example/ebpf-agent:1
          env:
            - name: GOMAXPROCS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
