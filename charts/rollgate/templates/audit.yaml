{{/* Takes a CEL expression for a text, and gives one for that text as JSON. CEL's own escapes for control characters are not JSON's. */}}
{{- define "rollgate.cel.json" -}}
strings.quote(string({{ . }}).findAll('[^\\x00-\\x1f]+').join(' '))
{{- end }}
{{- $exemptions := `findAll(r'"(bypass|notice)":\{("(\\.|[^"\\])*"|[^}"])*\}')` -}}
# It refuses nothing. As a policy, it sees the decisions of every channel, also while Rollgate is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . ".audit.rollgate.dev") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [rollgate.dev], apiVersions: [v1], resources: [rolloutrevisions, rolloutrevisions/status], operations: [UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [UPDATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: may-be-a-decision
    expression: |-
      !request.?dryRun.orValue(false) && (
        request.resource.resource == 'rolloutrevisions' && request.?subResource.orValue('') == '' ? true
        : request.options.?fieldManager.orValue('') == 'rollgate-release' ? {{ include "rollgate.cel.mayBypass" "request.resource.resource == 'namespaces' ? object.metadata.name : request.namespace" }}
        : request.resource.resource == 'namespaces' || (request.resource.group == 'apps' && !({{ include "rollgate.cel.own" . }})
          && object.metadata.?annotations[?'rollgate.dev/hold'].orValue('').matches('"(bypass|notice)":')
          && object.metadata.?annotations[?'rollgate.dev/hold'] != oldObject.metadata.?annotations[?'rollgate.dev/hold']))
  variables:
  # An annotation cannot ask the authorizer, so the condition above has done that.
  - name: skipsAdmission
    expression: >-
      request.options.?fieldManager.orValue('') == 'rollgate-release' && (request.resource.group == 'apps'
      || (request.resource.resource == 'rolloutrevisions' && request.?subResource.orValue('') == 'status'))
  - {name: revision, expression: dyn(object).spec}
  - name: decisions
    expression: >-
      request.resource.resource == 'rolloutrevisions' && size(variables.revision.decisions) > size(dyn(oldObject).spec.decisions)
      ? [variables.revision.decisions[size(variables.revision.decisions) - 1]] : []
  # Admission writes each use of the verb bypass into the hold, as JSON.
  - name: earlierExemptions
    expression: >-
      oldObject.metadata.?annotations[?'rollgate.dev/hold'].orValue('').{{ $exemptions }}
  - name: exemptions
    expression: >-
      request.resource.group != 'apps' ? [] : object.metadata.?annotations[?'rollgate.dev/hold'].orValue('')
      .{{ $exemptions }}.filter(it, !(it in variables.earlierExemptions))
  - name: planChanges
    expression: >-
      request.resource.resource != 'namespaces' ? [] : [['labels', 'rollgate.dev/plan'], ['labels', 'rollgate.dev/statefulsets'], ['annotations', 'rollgate.dev/allowed-plans']]
      .map(at, [at[1]] + [dyn(oldObject), dyn(object)].map(it, it == null ? '' : string(it.metadata[?at[0]][?at[1]].orValue(''))))
      .filter(it, it[1] != it[2] && (it[0] != 'rollgate.dev/plan' || it[1] != '') && (it[0] != 'rollgate.dev/statefulsets' || it[1] == 'true'))
      .map(it, 'changing ' + it[0] + ' from "' + it[1] + '" to "' + it[2] + '" on the Namespace')
  - name: bypassByCaller
    expression: >-
      '{"action":"bypass","by":' + {{ include "rollgate.cel.json" "request.userInfo.username" }} + ',"reason":'
  auditAnnotations:
  - key: decision
    valueExpression: >-
      size(variables.decisions) > 0 ? string(variables.decisions.map(it,
        '{"action":"' + string(it.action) + '","by":' + {{ include "rollgate.cel.json" "it.by" }}
        + ',"at":"' + string(it.at) + '"' + (has(it.step) ? ',"step":' + string(it.step) : '')
        + (has(it.reason) ? ',"reason":' + {{ include "rollgate.cel.json" "it.reason" }} : '')
        + ',"workload":"' + string(variables.revision.workload.kind) + '/' + string(variables.revision.workload.name)
        + '","revision":' + string(variables.revision.number)
        + (has(variables.revision.release) ? ',"release":' + {{ include "rollgate.cel.json" "variables.revision.release" }} : '') + '}')[0])
      : size(variables.planChanges) > 0
      ? string(variables.bypassByCaller) + {{ include "rollgate.cel.json" "variables.planChanges.join(', and ')" }} + '}'
      : variables.skipsAdmission ? string(variables.bypassByCaller) + '"skipping admission with the field manager rollgate-release"}'
      : size(variables.exemptions) > 0 ? '{"action":"bypass",' + string(variables.exemptions[0]).substring(size('"bypass":{'))
      : ''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "rollgate.clusterMetadata" (list . ".audit.rollgate.dev") }}
spec:
  policyName: {{ include "rollgate.name" . }}.audit.rollgate.dev
  validationActions: [Audit]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {{ include "rollgate.scope" . }}
