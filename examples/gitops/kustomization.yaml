# A component for the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: argocd-cm
  behavior: merge
  files:
  - resource.customizations.health.apps_Deployment=health.lua
  - resource.customizations.health.apps_DaemonSet=health.lua
  - resource.customizations.health.apps_StatefulSet=health.lua
