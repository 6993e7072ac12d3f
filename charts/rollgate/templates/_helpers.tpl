{{- define "rollgate.name" -}}
{{- ternary .Release.Name (printf "%s-rollgate" .Release.Name) (contains "rollgate" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "rollgate.selector" -}}
app.kubernetes.io/name: rollgate
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Takes the root context and a suffix for the name. */}}
{{- define "rollgate.clusterMetadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "rollgate.name" $root }}{{ index . 1 }}
  labels:
    {{- include "rollgate.selector" $root | nindent 4 }}
{{- end }}

{{- define "rollgate.metadata" -}}
{{ include "rollgate.clusterMetadata" . }}
  namespace: {{ (index . 0).Release.Namespace }}
{{- end }}

{{- define "rollgate.subjects" -}}
subjects:
- {kind: ServiceAccount, name: {{ include "rollgate.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}

{{/* What the server's pods and the uninstall check share. */}}
{{- define "rollgate.pod" -}}
serviceAccountName: {{ include "rollgate.name" . }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift assigns the IDs, and refuses any outside the namespace's range. */}}
  {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "rollgate.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A selector expression for the namespaces that this installation gates. Its own is never one. */}}
{{- define "rollgate.scope" -}}
{{- $excluded := .Values.excludedNamespaces | default list }}
{{- range $excluded }}
{{- if has . $.Values.watchNamespaces }}
{{- fail (printf "%s is in both watchNamespaces and excludedNamespaces; remove it from one of them" .) }}
{{- end }}
{{- end }}
{{- if has .Release.Namespace .Values.watchNamespaces }}
{{- fail "Rollgate cannot gate its own namespace; remove it from watchNamespaces" }}
{{- else if .Values.watchNamespaces -}}
{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.watchNamespaces }}}
{{- else -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ prepend $excluded .Release.Namespace | uniq | toJson }}}
{{- end }}
{{- end }}

{{/* Not empty if Rollgate may copy ConfigMaps wherever it gates, because no value has ever said otherwise. */}}
{{- define "rollgate.hasDefaultConfigMaps" -}}
{{- if not (kindIs "slice" .Values.configMaps.namespaces) }}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (include "rollgate.name" .) }}
{{- if or .Release.IsInstall (dig "metadata" "annotations" "rollgate.dev/config-maps" "" $installed) }}yes{{ end }}
{{- end }}
{{- end }}

{{/* Where Rollgate may copy ConfigMaps, as a JSON list. With no value, an upgrade keeps what the installation had. */}}
{{- define "rollgate.configMapNamespaces" -}}
{{- $namespaces := .Values.configMaps.namespaces }}
{{- if include "rollgate.hasDefaultConfigMaps" . }}
{{- $namespaces = .Values.watchNamespaces | default (list "*") }}
{{- else if not (kindIs "slice" $namespaces) }}
{{- $namespaces = list }}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (include "rollgate.name" .) }}
{{- range dig "spec" "template" "spec" "containers" list $installed }}
{{- range .args }}
{{- if hasPrefix "--config-map-namespaces=" . }}
{{- $namespaces = trimPrefix "--config-map-namespaces=" . | splitList "," }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $namespaces }}
{{- end }}

{{/* Rules for every kind of route. Takes the root context, the verbs, and further verbs for the kinds that Rollgate copies. */}}
{{- define "rollgate.routeRules" -}}
{{- $verbs := index . 1 -}}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [{{ $verbs }}]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [{{ $verbs }}, {{ index . 2 }}]}
- {apiGroups: [traefik.io], resources: [traefikservices], verbs: [{{ $verbs }}]}
- {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [{{ $verbs }}]}
- {apiGroups: [networking.istio.io], resources: [destinationrules], verbs: [{{ $verbs }}, {{ index . 2 }}]}
{{- range (index . 0).Values.routers }}
- {apiGroups: [{{ dir .apiVersion }}], resources: [{{ .resource }}], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
