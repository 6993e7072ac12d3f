{{- $name := include "rollgate.name" . }}
{{- $names := list (printf "%s-webhook.%s.svc" $name .Release.Namespace) "localhost" }}
{{- range list "" ".svc" ".svc.cluster.local" }}
{{- $names = append $names (printf "%s-api.%s%s" $name $.Release.Namespace .) }}
{{- end }}
{{- $usualPorts := dict "webhook" 8443 "api" 8444 "metrics" 8080 }}
{{- $isHosting := (.Values.dashboard).enabled }}
{{- if $isHosting }}
{{- $_ := set $usualPorts "dashboard" 8081 }}
{{- end }}
{{- $ports := dict }}
{{- range $port, $usual := $usualPorts }}
{{- $_ := set $ports $port (get ($.Values.ports | default dict) $port | default $usual | int) }}
{{- end }}
{{- if lt (values $ports | uniq | len) (len $ports) }}
{{- fail (printf "ports.%s need a port each; give them different numbers" (keys $ports | sortAlpha | join ", ports.")) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "rollgate.metadata" (list . "") }}
  {{- if include "rollgate.hasDefaultConfigMaps" . }}
  annotations: {rollgate.dev/config-maps: default}
  {{- end }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A node has room for one replica, and there may be no spare node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "rollgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rollgate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "rollgate.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy | default (empty .Values.hostNetwork | ternary "" "ClusterFirstWithHostNet") }}
      dnsPolicy: {{ . }}
      {{- end }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "rollgate.selector" $ | nindent 12 }}
      {{- end }}
      containers:
      - name: rollgate
        {{- include "rollgate.container" . | nindent 8 }}
        args:
        - serve
        - --namespace={{ .Release.Namespace }}
        - --lease={{ $name }}
        - --webhook-configuration={{ $name }}
        - --log-format={{ .Values.log.format }}
        - --log-level={{ .Values.log.level }}
        - {{ .Values.apiUrl | default (printf "https://%s-api.%s.svc" $name .Release.Namespace) | printf "--api-url=%s" | quote }}
        {{- with .Values.clusterName }}
        - {{ printf "--cluster-name=%s" . | quote }}
        {{- end }}
        {{- with (.Values.record).url }}
        - {{ printf "--record-url=%s" . | quote }}
        {{- end }}
        {{- with (.Values.record).secret }}
        - {{ printf "--record-secret=%s" . | quote }}
        {{- end }}
        {{- if $isHosting }}
        {{- include "rollgate.dashboardArguments" . | trim | nindent 8 }}
        {{- end }}
        {{- range .Values.tokenIssuers }}
        - {{ toJson . | printf "--token-issuer=%s" | quote }}
        {{- end }}
        {{- with .Values.flagger.namespaces }}
        - {{ join "," . | printf "--flagger-namespaces=%s" | quote }}
        - --flagger-store={{ $name }}-flagger
        {{- end }}
        {{- with include "rollgate.configMapNamespaces" . | fromJsonArray }}
        - {{ join "," . | printf "--config-map-namespaces=%s" | quote }}
        {{- end }}
        {{- with .Values.secretSnapshots.namespaces }}
        - {{ join "," . | printf "--secret-snapshot-namespaces=%s" | quote }}
        {{- end }}
        {{- with (.Values.logs).namespaces }}
        - {{ join "," . | printf "--log-namespaces=%s" | quote }}
        {{- end }}
        {{- with .Values.watchNamespaces }}
        - --watch-namespaces={{ join "," . }}
        {{- end }}
        {{- range .Values.excludedNamespaces }}
        - --exclude-namespace={{ . }}
        {{- end }}
        {{- range $port, $flag := dict "webhook" "webhook" "api" "api" "metrics" "health" "dashboard" "dashboard" }}
        {{- if ne (get $ports $port) (get $usualPorts $port) }}
        - "--{{ $flag }}-address=[::]:{{ get $ports $port }}"
        {{- end }}
        {{- end }}
        {{- range .Values.routers }}
        - {{ toJson . | printf "--router=%s" | quote }}
        {{- end }}
        {{- with .Values.maxRollouts }}
        - --max-rollouts={{ int . }}
        {{- end }}
        {{- with .Values.egress.allow }}
        - {{ join "," . | printf "--egress-allow=%s" | quote }}
        {{- end }}
        {{- with .Values.egress.proxy }}
        - {{ printf "--egress-proxy=%s" . | quote }}
        {{- end }}
        {{- with .Values.egress.noProxy }}
        - {{ join "," . | printf "--egress-no-proxy=%s" | quote }}
        {{- end }}
        {{- if (.Values.aws).webIdentity }}
        - --aws-token-file=/aws/token
        {{- end }}
        {{- if .Values.certificate.existingSecret }}
        - --cert-dir=/certs
        {{- else }}
        - --cert-secret={{ $name }}-tls
        - --cert-names={{ concat $names .Values.certificate.extraNames | join "," }}
        - --cert-lifetime={{ .Values.certificate.lifetime }}
        - --ca-lifetime={{ .Values.certificate.caLifetime }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .Values.egress.proxySecret }}
        env: [{name: ROLLGATE_EGRESS_PROXY, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}]
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ $ports.webhook }}}
        - {name: api, containerPort: {{ $ports.api }}}
        - {name: metrics, containerPort: {{ $ports.metrics }}}
        {{- if $isHosting }}
        - {name: dashboard, containerPort: {{ $ports.dashboard }}}
        {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
      {{- $volumes := dict }}
      {{- with .Values.certificate.existingSecret }}
      {{- $_ := set $volumes "certs" (dict "secret" (dict "secretName" .)) }}
      {{- end }}
      {{- if (.Values.aws).webIdentity }}
      {{- $token := dict "serviceAccountToken" (dict "audience" "sts.amazonaws.com" "path" "token") }}
      {{- $_ := set $volumes "aws" (dict "projected" (dict "sources" (list $token))) }}
      {{- end }}
      {{- with and $isHosting (.Values.oidc).existingSecret }}
      {{- /* Without it only the sign-in fails, and admission goes on. */}}
      {{- $_ := set $volumes "oidc" (dict "secret" (dict "secretName" . "optional" true)) }}
      {{- end }}
      {{- with $volumes }}
        volumeMounts:
        {{- range $volume, $_ := . }}
        - {name: {{ $volume }}, mountPath: /{{ $volume }}, readOnly: true}
        {{- end }}
      volumes:
      {{- range $volume, $source := . }}
      - {{ merge (dict "name" $volume) $source | toJson }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rollgate.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rollgate.selector" . | nindent 6 }}
