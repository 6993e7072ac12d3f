{{/* CEL expressions that the webhooks and the admission policies share. */}}

{{- define "rollgate.cel.own" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "rollgate.name" . }}'
{{- end }}

{{/* Takes an expression for the namespace. */}}
{{- define "rollgate.cel.mayBypass" -}}
authorizer.group('rollgate.dev').resource('rolloutrevisions').namespace({{ . }}).check('bypass').allowed()
{{- end }}

{{/* `rollgate release` at work without the server. */}}
{{- define "rollgate.cel.releasing" -}}
(request.operation == 'UPDATE' && request.options.?fieldManager.orValue('') == 'rollgate-release'
  && (request.resource.resource != 'rolloutrevisions' || request.?subResource.orValue('') == 'status')
  && {{ include "rollgate.cel.mayBypass" "request.namespace" }})
{{- end }}

{{/* Those who remove a revision because its workload or its namespace is going. */}}
{{- define "rollgate.cel.collector" -}}
request.userInfo.username in ['system:kube-controller-manager',
  'system:serviceaccount:kube-system:generic-garbage-collector',
  'system:serviceaccount:kube-system:namespace-controller']
{{- end }}

{{- define "rollgate.cel.marksDiffer" -}}
[[object, oldObject], [oldObject, object]].exists(pair, ['labels', 'annotations'].exists(part,
  pair[0].metadata[?part].orValue({}).exists(key,
    key.contains('rollgate.dev/') && !key.startsWith('rollgate.dev/release') && !key.startsWith('rollgate.dev/var.')
    && pair[0].metadata[?part][?key] != pair[1].metadata[?part][?key])))
{{- end }}

{{/* An update that must not pass unseen. Scaling and annotating are not among them. */}}
{{- define "rollgate.cel.workloadChange" -}}
(object.spec.template != oldObject.spec.template
  || {{ include "rollgate.cel.marksDiffer" . }}
  || (oldObject.metadata.?labels[?'rollgate.dev/held'].hasValue()
    && (object.spec.?paused != oldObject.spec.?paused
      || object.spec.?strategy.?type != oldObject.spec.?strategy.?type
      || object.spec.?updateStrategy.?type != oldObject.spec.?updateStrategy.?type
      || object.spec.?updateStrategy.?rollingUpdate.?partition != oldObject.spec.?updateStrategy.?rollingUpdate.?partition
      || object.spec.?revisionHistoryLimit != oldObject.spec.?revisionHistoryLimit)))
{{- end }}

{{/* An update that drops the marks together with their effect may pass while Rollgate is down. */}}
{{- define "rollgate.cel.serviceChange" -}}
(oldObject == null
  || ((object.spec.?selector != oldObject.spec.?selector
      || (object.spec.?ports != oldObject.spec.?ports && oldObject.metadata.?annotations[?'rollgate.dev/bridge'].hasValue())
      || {{ include "rollgate.cel.marksDiffer" . }})
    && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
      || object.spec.?selector.orValue({}).exists(key, key in ['pod-template-hash', 'controller-revision-hash']))))
{{- end }}

{{- define "rollgate.cel.routeChange" -}}
(oldObject == null
  || ((object.spec.?rules != oldObject.spec.?rules || {{ include "rollgate.cel.marksDiffer" . }})
    && (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
      || object.spec.?rules.orValue([]).exists(rule, rule.?backendRefs.orValue([]).exists(backend,
        oldObject.metadata.?annotations.orValue({}).exists(key, key.startsWith('split.rollgate.dev/')
          && oldObject.metadata.annotations[key].contains('"canaryService":"' + backend.name + '"')))))))
{{- end }}

{{/* The same for other kinds of route, and for budgets. Takes the keys of the spec that Rollgate rewrites. */}}
{{- define "rollgate.cel.splitChange" -}}
{{- $rewritten := printf "%s.exists(key, object.spec[?key] != oldObject.spec[?key])" (toJson .) -}}
(oldObject == null
  || (object.metadata.?labels[?'rollgate.dev/managed'].hasValue()
    ? {{ if . }}{{ $rewritten }} || {{ end }}{{ include "rollgate.cel.marksDiffer" . }}
    : {{ if . }}!{{ $rewritten }}{{ else }}false{{ end }}))
{{- end }}
