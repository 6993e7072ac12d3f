{{- range $name, $port := dict "webhook" 443 "api" 443 "metrics" 8080 }}
---
apiVersion: v1
kind: Service
{{ include "rollgate.metadata" (list $ (printf "-%s" $name)) }}
spec:
  selector:
    {{- include "rollgate.selector" $ | nindent 4 }}
  ports:
  - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
{{- end }}
