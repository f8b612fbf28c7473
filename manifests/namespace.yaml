# Rendered from manifests/chart by `make manifests`. Edit the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
