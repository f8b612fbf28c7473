{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "nodeshare.metadata" (list $ "nodeshare-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "nodeshare.metadata" (list $ "nodeshare-ca") }}
spec:
  isCA: true
  commonName: nodeshare-ca
  secretName: nodeshare-ca
  duration: 87600h0m0s
  privateKey:
    algorithm: ECDSA
    # A mounted Secret lags behind caBundle. With one key, the old and the renewed CA accept the same certificates.
    rotationPolicy: Never
  issuerRef:
    name: nodeshare-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "nodeshare.metadata" (list $ "nodeshare-ca") }}
spec:
  ca:
    secretName: nodeshare-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "nodeshare.metadata" (list $ "nodeshare-serving") }}
spec:
  dnsNames:
    - nodeshare.{{ .Release.Namespace }}.svc
  secretName: nodeshare-serving
  duration: 2160h0m0s
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    name: nodeshare-ca
{{- end }}
