apiVersion: v1
kind: Namespace
metadata:
  name: rollgate-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
