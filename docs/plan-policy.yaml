apiVersion: nodeshare.io/v1alpha1
kind: SizingPolicy
metadata: {name: logs, namespace: logging}
spec:
  selector:
    matchLabels: {app: logs}
  settings: {request-cpu: 10m per cpu, limit-memory: 512Mi}
