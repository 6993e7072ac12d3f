{{- with .Values.secrets.namespaces }}
# Rollgate uses only Secrets with the label rollgate.dev/readable=true, which RBAC cannot express.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list $ "-secrets") }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- range . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq . "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
{{ include "rollgate.clusterMetadata" (list $ "-secrets") }}
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "rollgate.name" $ }}-secrets}
{{ include "rollgate.subjects" $ }}
{{- end }}
{{- end }}
