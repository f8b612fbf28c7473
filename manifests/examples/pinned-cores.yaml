# Whole cores with equal request and limit, which the kubelet's static CPU policy pins.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pinned-cores
spec:
  selector:
    matchLabels: {app: pinned-cores}
  template:
    metadata:
      labels:
        app: pinned-cores
        nodeshare.io/enabled: "true"
      annotations:
        nodeshare.io/request-cpu-fraction: "15%"
        nodeshare.io/limit-cpu: 1x request
        nodeshare.io/step-cpu: "1"
        nodeshare.io/minimum-cpu: "1"
        nodeshare.io/maximum-cpu: "8"
    spec:
      containers:
        - name: forwarder
          image: registry.example/pinned-cores:1
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "1", memory: 1Gi}
