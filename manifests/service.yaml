# Rendered from manifests/chart by `make manifests`. Edit the chart, not this file.
apiVersion: v1
kind: Service
metadata:
  name: nodeshare
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
spec:
  selector:
    app.kubernetes.io/name: nodeshare
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
