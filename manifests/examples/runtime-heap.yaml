# A Go program whose threads and heap follow its sized limits.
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
        nodeshare.io/request-cpu: 100m + 1%
        nodeshare.io/limit-cpu: 2 + 3%
        nodeshare.io/request-memory: 256Mi + 0.5%
        nodeshare.io/maximum-request-memory: 4Gi
        nodeshare.io/limit-memory: 1.25x request
    spec:
      containers:
        - name: agent
          image: registry.example/runtime-heap:1
          env:
            - name: GOMAXPROCS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
            - name: LIMIT_MI
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
            - name: GOMEMLIMIT  # a million bytes for each Mi, so 95% of the limit
              value: $(LIMIT_MI)000000
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 320Mi}
