# A base plus a slope: log volume follows the number of pods that a node can hold.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels: {app: log-agent}
  template:
    metadata:
      labels:
        app: log-agent
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/request-cpu: 20m + 2m per pods
        nodeshare.io/request-memory: 64Mi + 1Mi per pods
        nodeshare.io/limit-memory: 2x request
    spec:
      containers:
        - name: shipper
          image: registry.example/shipper:1
          resources:
            requests: {cpu: 100m, memory: 100Mi}
            limits: {memory: 200Mi}
