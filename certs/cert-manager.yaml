# Rendered from manifests/chart by `make manifests`. Edit the chart, not this file.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nodeshare-ca
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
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
kind: Certificate
metadata:
  name: nodeshare-serving
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
spec:
  dnsNames:
    - nodeshare.nodeshare-system.svc
  secretName: nodeshare-serving
  duration: 2160h0m0s
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    name: nodeshare-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: nodeshare-self-signed
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: nodeshare-ca
  namespace: "nodeshare-system"
  labels:
    app.kubernetes.io/name: nodeshare
spec:
  ca:
    secretName: nodeshare-ca
