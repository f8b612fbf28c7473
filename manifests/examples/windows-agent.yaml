# A Windows agent. Kubernetes cannot resize its pods, so each gets its size when it is created.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: windows-agent
spec:
  selector:
    matchLabels: {app: windows-agent}
  template:
    metadata:
      labels:
        app: windows-agent
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/request-cpu: 100m + 10m per cpu
        nodeshare.io/request-memory: 300Mi + 6Mi per cpu
        nodeshare.io/limit-memory: 2x request
    spec:
      os: {name: windows}
      nodeSelector: {kubernetes.io/os: windows}
      containers:
        - name: agent
          image: registry.example/windows-agent:1
          resources:
            requests: {cpu: 100m, memory: 300Mi}
            limits: {memory: 600Mi}
