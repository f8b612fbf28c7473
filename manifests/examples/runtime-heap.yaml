# A Go or Java runtime whose heap follows the sized memory.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: runtime-heap
spec:
  selector:
    matchLabels: {app: runtime-heap}
  template:
    metadata:
      labels:
        app: runtime-heap
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/request-memory: 128Mi + 1%
        nodeshare.io/limit-memory: 1.25x request
        nodeshare.io/maximum-request-memory: 4Gi
    spec:
      containers:
        - name: agent
          image: registry.example/runtime-heap:1
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: requests.memory}
            - name: JAVA_TOOL_OPTIONS
              value: -XX:MaxRAMPercentage=70
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 320Mi}
