# A private CA and a serving certificate for the release "rollgate" in the namespace "rollgate-system".
# Apply this, and install the chart with --set certificate.existingSecret=rollgate-own-tls.
# Rollgate gives ca.crt to the API server itself, so the CA injector is not needed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: rollgate-bootstrap, namespace: rollgate-system}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: rollgate-ca, namespace: rollgate-system}
spec:
  isCA: true
  commonName: Rollgate CA
  duration: 87600h
  secretName: rollgate-ca
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {name: rollgate-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: rollgate-ca, namespace: rollgate-system}
spec:
  ca: {secretName: rollgate-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: rollgate, namespace: rollgate-system}
spec:
  secretName: rollgate-own-tls
  dnsNames:
  - rollgate-webhook.rollgate-system.svc
  - rollgate-api.rollgate-system
  - rollgate-api.rollgate-system.svc
  - rollgate-api.rollgate-system.svc.cluster.local
  - localhost
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {name: rollgate-ca}
