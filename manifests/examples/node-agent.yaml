# A share of the node, within bounds, split 9 to 1 as the containers declare.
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
        nodeshare.io/request-cpu-fraction: "5%"
        nodeshare.io/request-memory-fraction: "2%"
        nodeshare.io/limit-memory-fraction: "4%"
        nodeshare.io/maximum-cpu: "4"
        nodeshare.io/minimum-memory: 128Mi
        nodeshare.io/maximum-memory: 8Gi
    spec:
      containers:
        - name: agent
          image: registry.example/agent:1
          resources:
            requests: {cpu: 90m, memory: 900Mi}
            limits: {memory: 1800Mi}
        - name: proxy
          image: registry.example/proxy:1
          resources:
            requests: {cpu: 10m, memory: 100Mi}
            limits: {memory: 200Mi}
