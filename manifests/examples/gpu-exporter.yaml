# A base, plus a little for each card.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-exporter
spec:
  selector:
    matchLabels: {app: gpu-exporter}
  template:
    metadata:
      labels:
        app: gpu-exporter
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/request-cpu: 50m + 25m per nvidia.com/gpu
        nodeshare.io/request-memory: 256Mi + 64Mi per nvidia.com/gpu
        nodeshare.io/limit-memory: keep-ratio
    spec:
      containers:
        - name: exporter
          image: registry.example/gpu-exporter:1
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
