{{/* The server's arguments for the hosted dashboard. An upgrade that reuses its values has none of their defaults. */}}
{{- define "rollgate.dashboardArguments" -}}
{{- $oidc := .Values.oidc | default dict }}
{{- $url := .Values.dashboard.url | default "" }}
{{- if not (and $url $oidc.issuerUrl $oidc.clientId) }}
{{- fail "dashboard.enabled needs dashboard.url, oidc.issuerUrl and oidc.clientId" }}
{{- else if not (regexMatch "^(https://[^ @/?#]+|http://(localhost|127\\.0\\.0\\.1)(:[0-9]+)?)/?$" $url) }}
{{- fail "dashboard.url must be https:// and a host of its own, with no path, as in https://rollgate.example.com" }}
{{- end }}
{{- $flags := dict
  "dashboard-url" $url
  "session-lifetime" .Values.dashboard.sessionLifetime
  "session-secret" (printf "%s-sessions" (include "rollgate.name" .))
  "oidc-issuer-url" $oidc.issuerUrl
  "oidc-client-id" $oidc.clientId
  "oidc-client-secret-file" (empty $oidc.existingSecret | ternary "" "/oidc/clientSecret")
  "oidc-ca" $oidc.ca
  "oidc-scopes" (dig "scopes" (list "email" "profile") $oidc | join ",")
  "oidc-username-claim" $oidc.usernameClaim
  "oidc-username-prefix" $oidc.usernamePrefix
  "oidc-groups-claim" $oidc.groupsClaim
  "oidc-groups-prefix" $oidc.groupsPrefix }}
{{- range $flag, $value := $flags }}
{{- with $value }}
- {{ printf "--%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- range $claim, $value := $oidc.requiredClaims }}
- {{ printf "--oidc-required-claim=%s=%s" $claim $value | quote }}
{{- end }}
{{- end }}
