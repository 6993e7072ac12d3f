apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- rollgate.yaml
# Name your own image here. The namespace also appears inside admission conditions, so use the chart to change it.
images:
- {name: rollgate, newName: rollgate}
