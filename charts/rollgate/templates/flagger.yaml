{{- if .Values.flagger.namespaces }}
# Rollgate adds a key for each open gate. The chart sets none, so an upgrade keeps them.
apiVersion: v1
kind: ConfigMap
{{ include "rollgate.metadata" (list . "-flagger") }}
{{- end }}
