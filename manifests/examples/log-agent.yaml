# A base, plus a little for each core: a node with more cores does more work, and writes more logs.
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
        nodeshare.io/request-cpu: 50m + 5m per cpu
        nodeshare.io/request-memory: 100Mi + 4Mi per cpu
        nodeshare.io/limit-memory: 2x request
    spec:
      containers:
        - name: shipper
          image: registry.example/shipper:1
          resources:
            requests: {cpu: 100m, memory: 100Mi}
            limits: {memory: 200Mi}
