# A share of the node for the agent, never less than it declares. Its proxy keeps one size.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-agent
spec:
  selector:
    matchLabels: {app: node-agent}
  template:
    metadata:
      labels:
        app: node-agent
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/exclude-containers: proxy
        nodeshare.io/request-cpu-fraction: "2%"
        nodeshare.io/minimum-cpu: 100m
        nodeshare.io/maximum-cpu: "2"
        nodeshare.io/request-memory-fraction: "1%"
        nodeshare.io/minimum-request-memory: 256Mi
        nodeshare.io/maximum-request-memory: 4Gi
        nodeshare.io/limit-memory: 2x request
    spec:
      containers:
        - name: agent
          image: registry.example/agent:1
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
        - name: proxy
          image: registry.example/proxy:1
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
