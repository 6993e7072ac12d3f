{{- with (.Values.record).secret }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rollgate.metadata" (list $ "-record") }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "rollgate.metadata" (list $ "-record") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "rollgate.name" $ }}-record}
{{ include "rollgate.subjects" $ }}
{{- end }}
