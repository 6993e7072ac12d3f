apiVersion: v2
name: rollgate
description: A Kubernetes admission gate for progressive delivery
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
