{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "rollgate.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "rollgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  {{- range list "webhook" "api" "metrics" }}
  - ports: [{port: {{ . }}}]
    from: {{ index $.Values.networkPolicy (printf "%sFrom" .) | toJson }}
  {{- end }}
  {{- if (.Values.dashboard).enabled }}
  - ports: [{port: dashboard}]
    from: {{ .Values.networkPolicy.dashboardFrom | default list | toJson }}
  {{- end }}
{{- end }}
