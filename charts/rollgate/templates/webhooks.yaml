{{- define "rollgate.webhook" }}
- name: {{ .name }}.rollgate.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  failurePolicy: {{ .failure }}
  timeoutSeconds: {{ eq .failure "Fail" | ternary 10 2 }}
  clientConfig:
    service:
      name: {{ include "rollgate.name" .root }}-webhook
      namespace: {{ .root.Release.Namespace }}
      path: /admit/{{ .hook | default .name }}
  rules:
  - {apiGroups: {{ splitList "," .group | toJson }}, apiVersions: [{{ .version | default "v1" }}], resources: [{{ .resource }}], operations: [{{ .operations | default "CREATE, UPDATE" }}]}
  namespaceSelector:
    matchExpressions:
    - {{ include "rollgate.scope" .root }}
    {{- with .namespacePlan }}
    - {key: rollgate.dev/plan, operator: {{ . }}}
    {{- end }}
    {{- with .optedIn }}
    - {key: rollgate.dev/statefulsets, operator: {{ . }}, values: ["true"]}
    {{- end }}
  {{- with .label }}
  objectSelector:
    matchExpressions:
    - {key: rollgate.dev/{{ . }}, operator: Exists}
    {{- with $.without }}
    - {key: rollgate.dev/{{ . }}, operator: DoesNotExist}
    {{- end }}
  {{- end }}
  matchConditions:
  - name: concerns-rollgate
    expression: |-
      {{- .when | nindent 6 }}
  - name: not-releasing
    expression: |-
      !{{ include "rollgate.cel.releasing" . | indent 6 | trim }}
{{- end }}

{{- $own := include "rollgate.cel.own" . }}
{{- $marksDiffer := include "rollgate.cel.marksDiffer" . }}
{{- $change := include "rollgate.cel.workloadChange" . }}
{{- $held := "object.metadata.?labels[?'rollgate.dev/held'].hasValue()" }}
{{- $labelled := "object.metadata.?labels[?'rollgate.dev/plan'].hasValue()" }}
{{- $snapshotted := "object.spec.template.?metadata.?annotations[?'rollgate.dev/config'].hasValue()" }}
{{- $rest := dict "root" . "failure" "Ignore" "operations" "UPDATE" }}
{{- $strict := dict "root" . "failure" "Fail" }}
{{- $workloads := dict "group" "apps" "resource" "deployments, daemonsets, statefulsets" "hook" "workload" }}
{{- $steering := list
  (dict "name" "service" "group" "" "resource" "services" "hook" "service" "change" (include "rollgate.cel.serviceChange" .))
  (dict "name" "budget" "group" "policy" "resource" "poddisruptionbudgets" "hook" "service" "keys" (list "selector"))
  (dict "name" "route" "group" "gateway.networking.k8s.io" "resource" "httproutes, grpcroutes" "change" (include "rollgate.cel.routeChange" .))
  (dict "name" "ingress" "group" "networking.k8s.io" "resource" "ingresses" "keys" list)
  (dict "name" "traefik" "group" "traefik.io" "version" "v1alpha1" "resource" "traefikservices" "keys" (list "weighted" "mirroring"))
  (dict "name" "istio" "group" "networking.istio.io" "resource" "virtualservices, destinationrules" "keys" (list "http" "tcp" "tls" "subsets")) }}
{{- range .Values.routers }}
{{- $keys := list }}
{{- range .layout.backends }}{{ $keys = append $keys (regexFind "^[A-Za-z0-9_]+" .) }}{{ end }}
{{- $steering = append $steering (dict "name" (printf "router-%s" (lower .kind)) "group" (dir .apiVersion) "version" (base .apiVersion) "resource" .resource "keys" (uniq $keys)) }}
{{- end -}}
# Rollgate fills in each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "rollgate.clusterMetadata" (list . "") }}
  {{- with .Values.webhookAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
# Each entry named "rest" takes the updates that its strict twin skips, and lets them pass while Rollgate is down.
# This one comes first, or it would be asked again about what its twin has just held.
{{- include "rollgate.webhook" (merge (dict "name" "workload-rest" "label" "held" "when" (printf "!%s" $change)) $workloads $rest) }}
# A workload is gated by its own label, by its Namespace's, or by a hold that has outlived both.
{{- $byLabel := merge (dict "label" "plan" "when" (printf "oldObject == null ? %s || %s : %s" $held $snapshotted $change)) $workloads $strict }}
{{- $byNamespace := merge (dict "hook" "workload-in-gated-namespace" "namespacePlan" "Exists"
  "when" (printf "oldObject == null ? %s || %s || %s : %s" $held $snapshotted $labelled $change)) $workloads $strict }}
{{- $byHold := merge (dict "label" "held" "without" "plan" "when" (printf "!%s && (oldObject == null || %s)" $labelled $change)) $workloads $strict }}
{{- include "rollgate.webhook" (merge (dict "name" "workload" "namespacePlan" "DoesNotExist") $byLabel) }}
{{- include "rollgate.webhook" (merge (dict "name" "namespace-workload" "resource" "deployments, daemonsets") $byNamespace) }}
{{- include "rollgate.webhook" (merge (dict "name" "held-workload" "namespacePlan" "DoesNotExist") $byHold) }}
# The same three for StatefulSets in a Namespace with a plan, which gates them only if it has opted them in.
{{- $leftOut := dict "resource" "statefulsets" "namespacePlan" "Exists" "optedIn" "NotIn" }}
{{- include "rollgate.webhook" (merge (dict "name" "statefulset") $leftOut $byLabel) }}
{{- include "rollgate.webhook" (merge (dict "name" "namespace-statefulset" "resource" "statefulsets" "optedIn" "In") $byNamespace) }}
{{- include "rollgate.webhook" (merge (dict "name" "held-statefulset") $leftOut $byHold) }}
{{- include "rollgate.webhook" (merge (dict "name" "workload-status" "group" "apps" "resource" "deployments/status, daemonsets/status" "label" "held"
  "when" (printf "object.metadata.?labels[?'rollgate.dev/held'].orValue('') == 'rejected'\n|| object.status.?conditions.orValue([]).exists(it, it.?message.orValue('').startsWith('Rollgate rejected '))\n|| %s" $marksDiffer)) $rest) }}
{{- include "rollgate.webhook" (merge (dict "name" "statefulset-status" "hook" "workload-status" "group" "apps" "resource" "statefulsets/status" "label" "held"
  "when" (printf "object.status.?currentRevision != oldObject.status.?currentRevision\n|| %s" $marksDiffer)) $rest) }}
{{- include "rollgate.webhook" (merge (dict "name" "replicaset" "group" "apps" "resource" "replicasets" "operations" "CREATE, UPDATE"
  "when" "[object, oldObject].exists(it, it != null\n  && it.metadata.?annotations.orValue({}).exists(key, key in ['rollgate.dev/size', 'rollgate.dev/hold']))") $rest) }}
{{- include "rollgate.webhook" (merge (dict "name" "ungated" "group" "batch" "resource" "jobs, cronjobs" "operations" "CREATE, UPDATE"
  "label" "plan" "when" "!has(object.metadata.ownerReferences)") $rest) }}
# A pod does not show whether its DaemonSet is held, so the webhook has to look.
{{- $pods := dict "group" "" "resource" "pods" "operations" "CREATE" "hook" "pod" }}
{{- $steered := "(object.metadata.?annotations[?'rollgate.dev/config'].hasValue()\n  || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))" }}
{{- $closed := has "*" .Values.failClosed.namespaces | ternary "request.namespace != 'kube-system'" (printf "request.namespace in %s" (toJson .Values.failClosed.namespaces)) }}
{{- include "rollgate.webhook" (merge (dict "name" "pod" "when" (printf "%s && %s" $closed $steered)) $pods $strict) }}
{{- include "rollgate.webhook" (merge (dict "name" "pod-rest" "when" (printf "!(%s) && %s" $closed $steered)) $pods $rest) }}
# OpenTelemetry's operator finds no Deployment above a canary. This entry takes the pods that it has named, or will name.
{{- $misnamed := "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(it, it.?env.orValue([]).exists(env,\n    env.name == 'OTEL_RESOURCE_ATTRIBUTES' && env.?value.orValue('').contains('k8s.replicaset.name=')\n    && !env.value.contains('k8s.deployment.name=')))" }}
{{- include "rollgate.webhook" (merge (dict "name" "pod-telemetry" "when" (printf "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet')\n&& (object.metadata.?annotations.orValue({}).exists(key, key.startsWith('instrumentation.opentelemetry.io/inject-'))\n  || %s)" $misnamed)) $pods $rest) }}
{{- range $steering }}
{{- $change := printf "(%s || %s)" $own (.change | default (include "rollgate.cel.splitChange" .keys)) }}
{{- $target := dict "hook" "route" "label" "managed" }}
{{- include "rollgate.webhook" (merge (dict "when" $change) . $target $strict) }}
{{- include "rollgate.webhook" (merge (dict "name" (printf "%s-rest" .name) "when" (printf "!%s" $change)) . $target $rest) }}
{{- end }}
{{- include "rollgate.webhook" (merge (dict "name" "revision" "group" "rollgate.dev" "resource" "rolloutrevisions"
  "when" (printf "!(%s) && !(%s)" $own (include "rollgate.cel.collector" .))) $strict) }}
# It only makes the revision cheaper to write.
{{- include "rollgate.webhook" (merge (dict "name" "revision-own" "hook" "revision" "group" "rollgate.dev" "resource" "rolloutrevisions"
  "operations" "CREATE" "when" $own) $rest) }}
# The worker checks a plan again before it follows it, so this entry need not block.
{{- include "rollgate.webhook" (merge (dict "name" "plan" "group" "rollgate.dev" "resource" "rolloutplans, clusterrolloutplans" "operations" "CREATE, UPDATE"
  "when" "oldObject == null || object.metadata.?annotations != oldObject.metadata.?annotations\n|| object.exists(key, !(key in ['metadata', 'status']) && object[?key] != oldObject[?key])") $rest) }}
{{- include "rollgate.webhook" (merge (dict "name" "namespace" "group" "" "resource" "namespaces" "operations" "UPDATE" "label" "plan"
  "when" (printf "oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue() && %s" $marksDiffer)) $strict) }}
