{{- $ports := dict "webhook" 443 "api" 443 "metrics" 8080 }}
{{- if (.Values.dashboard).enabled }}
{{- $_ := set $ports "dashboard" 80 }}
{{- end }}
{{- range $name, $port := $ports }}
---
apiVersion: v1
kind: Service
{{ include "rollgate.metadata" (list $ (printf "-%s" $name)) }}
spec:
  {{- if and (eq $name "api") $.Values.flagger.namespaces }}
  # Flagger asks for a load again while it runs, and only the replica that runs it knows.
  sessionAffinity: ClientIP
  {{- end }}
  selector:
    {{- include "rollgate.selector" $ | nindent 4 }}
  ports:
  - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
{{- end }}
