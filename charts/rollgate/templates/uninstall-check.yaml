# Uninstalling during a hold would leave Deployments paused and Services pinned.
apiVersion: batch/v1
kind: Job
metadata:
  # Helm quotes this name when the check fails, even where it shows no log.
  name: {{ include "rollgate.name" . | trunc 24 | trimSuffix "-" }}-if-this-fails-run-rollgate-release-all
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    spec:
      restartPolicy: Never
      {{- include "rollgate.pod" . | nindent 6 }}
      containers:
      - name: check
        {{- include "rollgate.container" . | nindent 8 }}
        args:
        - release
        - --all
        - --check
        {{- range .Values.excludedNamespaces }}
        - --exclude-namespace={{ . }}
        {{- end }}
        {{- with .Values.watchNamespaces }}
        - --within={{ join "," . }}
        {{- end }}
