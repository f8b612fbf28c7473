apiVersion: v1
kind: Service
{{ include "nodeshare.metadata" (list $ "nodeshare") }}
spec:
  selector:
    {{- include "nodeshare.labels" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
