# Copy this into your chart's templates. It makes `helm upgrade` last until the rollout has ended, and fail with it.
# Set rollgate.image to Rollgate's image, and rollgate.workload to a name such as deploy/web.
# Leave it out under Argo CD, where it would keep every sync running. Under Flux, raise the HelmRelease's spec.timeout.
apiVersion: v1
kind: ServiceAccount
metadata: {name: "{{ .Release.Name }}-rollgate-wait"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "{{ .Release.Name }}-rollgate-wait"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rollgate-viewer}
subjects: [{kind: ServiceAccount, name: "{{ .Release.Name }}-rollgate-wait", namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{ .Release.Name }}-rollgate-wait"
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # An evicted pod says nothing about the rollout.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: "{{ .Release.Name }}-rollgate-wait"
      securityContext:
        runAsNonRoot: true
        {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
        runAsUser: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: wait
        image: {{ required "set rollgate.image" .Values.rollgate.image | quote }}
        args: [wait, {{ required "set rollgate.workload" .Values.rollgate.workload | quote }}, --timeout=24h]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
