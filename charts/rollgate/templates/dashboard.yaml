{{- if (.Values.dashboard).enabled }}
{{- $service := printf "%s-dashboard" (include "rollgate.name" .) }}
{{- $host := (.Values.dashboard.url | default "" | urlParse).hostname | lower }}
{{- with .Values.dashboard.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "rollgate.metadata" (list $ "-dashboard") }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
  - hosts: [{{ quote $host }}]
    {{- with .tlsSecret }}
    secretName: {{ quote . }}
    {{- end }}
  rules:
  - host: {{ quote $host }}
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: {{ $service }}, port: {number: 80}}}}
{{- end }}
{{- end }}
{{- with .Values.dashboard.httpRoute }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "dashboard.httpRoute.enabled needs dashboard.httpRoute.parentRefs; name a Gateway with an HTTPS listener" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "rollgate.metadata" (list $ "-dashboard") }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  hostnames: [{{ quote $host }}]
  rules:
  - backendRefs: [{name: {{ $service }}, port: 80}]
{{- end }}
{{- end }}
{{- end }}
