{{- $name := include "rollgate.name" . -}}
apiVersion: v1
kind: ServiceAccount
{{ include "rollgate.metadata" (list . "") }}
---
# In the namespaces that Rollgate gates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "-workloads") }}
rules:
- {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, list, watch, patch]}
- {apiGroups: [apps], resources: [statefulsets/status], verbs: [patch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch, create]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [logs.rollgate.dev], resources: [rolloutlogs], verbs: [list, create]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{ include "rollgate.routeRules" (list . "get, list, watch, patch" "create, delete") }}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [rollgate.dev], resources: [rolloutplans, rolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [rolloutrevisions/status, rolloutplans/status, rolloutfreezes/status], verbs: [patch]}
{{- range .Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
{{ include "rollgate.clusterMetadata" (list $ "-workloads") }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-workloads}
{{ include "rollgate.subjects" $ }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rollgate.clusterMetadata" (list . "") }}
rules:
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways, gatewayclasses], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
- {apiGroups: [rollgate.dev], resources: [clusterrolloutplans, clusterrolloutfreezes], verbs: [get, list, watch]}
- {apiGroups: [rollgate.dev], resources: [clusterrolloutplans/status, clusterrolloutfreezes/status], verbs: [patch]}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ $name }}]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "rollgate.clusterMetadata" (list . "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "rollgate.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rollgate.metadata" (list . "") }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
{{- if .Values.flagger.namespaces }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-flagger], verbs: [get, patch]}
{{- end }}
{{- $secrets := empty .Values.certificate.existingSecret | ternary (list (printf "%s-tls" $name)) list }}
{{- if (.Values.dashboard).enabled }}
{{- $secrets = append $secrets (printf "%s-sessions" $name) }}
{{- end }}
{{- with $secrets }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ join ", " . }}], verbs: [get, list, watch, update]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "rollgate.metadata" (list . "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "rollgate.subjects" . }}
