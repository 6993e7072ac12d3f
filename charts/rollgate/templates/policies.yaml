{{- $own := include "rollgate.cel.own" . }}
{{- $releasing := include "rollgate.cel.releasing" . -}}
# These run after every webhook, and also while Rollgate is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-hold") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets, statefulsets], operations: [UPDATE]}
  matchConditions:
  # Only for speed: the API server converts both objects once for this, and three more times for the validations.
  - name: may-be-refused
    expression: |-
      ![[oldObject, object].map(it, it.metadata.?labels[?'rollgate.dev/held'].orValue(''))].all(held,
        object.metadata.?labels[?'rollgate.dev/plan'] == oldObject.metadata.?labels[?'rollgate.dev/plan']
        && (held[1] in ['', 'released'] || dyn(object).spec.?paused.orValue(false)
          || (request.resource.resource == 'daemonsets' && dyn(object).spec.?updateStrategy.?type.orValue('') == 'OnDelete'))
        && (held[1] == 'waiting' || ((held[0] in ['', 'released'] || held[1] == 'rejected' || {{ $own }})
          && object.spec.template == oldObject.spec.template)))
      && !{{ $releasing | indent 6 | trim }}
  variables:
  - {name: was, expression: "oldObject.metadata.?labels[?'rollgate.dev/held'].orValue('')"}
  - {name: is, expression: "object.metadata.?labels[?'rollgate.dev/held'].orValue('')"}
  - {name: isStateful, expression: "request.resource.resource == 'statefulsets'"}
  - name: inherited
    expression: >-
      !variables.isStateful || namespaceObject.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') == 'true'
      ? namespaceObject.metadata.?labels[?'rollgate.dev/plan'] : optional.none()
  - {name: isSameHold, expression: "variables.was in ['waiting', 'rejected'] && object.spec.template == oldObject.spec.template"}
  - {name: oldPlan, expression: "oldObject.metadata.?labels[?'rollgate.dev/plan'].or(variables.inherited)"}
  - {name: newPlan, expression: "object.metadata.?labels[?'rollgate.dev/plan'].or(variables.inherited)"}
  - name: choices
    expression: >-
      namespaceObject.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue('').split(',').map(it, it.trim()).filter(it, it != '')
  validations:
  - expression: >-
      !(variables.oldPlan.hasValue() || variables.newPlan.hasValue() || variables.was != '')
      || object.spec.template == oldObject.spec.template || variables.is == 'waiting'
      || (variables.is == 'rejected'
        && object.metadata.?annotations[?'rollgate.dev/hold'] != oldObject.metadata.?annotations[?'rollgate.dev/hold'])
    message: >-
      this template changed without a hold, so another webhook changed it after Rollgate's, or Rollgate's is missing;
      change the template yourself so that Rollgate can hold it, or repair the installation
  - expression: >-
      variables.is in ['', 'released'] || variables.isStateful || dyn(object).spec.?paused.orValue(false)
      || dyn(object).spec.?updateStrategy.?type.orValue('') == 'OnDelete'
    message: a held Deployment stays paused, and a held DaemonSet OnDelete; see `rollgate status`
  - expression: >-
      variables.is in ['', 'released'] || !variables.isStateful
      || (variables.isSameHold && ({{ $own }}
        || oldObject.metadata.?annotations[?'rollgate.dev/hold'].orValue('').contains('"everywhere":true')))
      || dyn(object).spec.?updateStrategy.?rollingUpdate.?partition.orValue(-1)
        >= (variables.isSameHold ? dyn(oldObject).spec.?updateStrategy.?rollingUpdate.?partition.orValue(0) : dyn(2147483647))
    message: >-
      only Rollgate lowers the partition of a held StatefulSet, and a replica from before its upgrade cannot set it;
      see `rollgate status`, and try again
  - expression: >-
      variables.was in ['', 'released'] || variables.is in ['waiting', 'rejected'] || {{ $own }}
    message: only Rollgate ends a hold; use `rollgate undo` or `rollgate release`
  - expression: >-
      !variables.oldPlan.hasValue() || variables.oldPlan == variables.newPlan
      || [variables.oldPlan, variables.newPlan].all(it, it.hasValue() && (it == variables.inherited || it.value() in variables.choices))
      || {{ include "rollgate.cel.mayBypass" "request.namespace" }}
    reason: Forbidden
    message: changing which plan gates a workload needs the verb bypass on rolloutrevisions.rollgate.dev
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-namespace") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/plan, operator: Exists}
    resourceRules:
    # Both subresources can change labels.
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [UPDATE]}
  validations:
  - expression: >-
      !oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue()
      || oldObject.metadata.?labels[?'rollgate.dev/plan'] == object.metadata.?labels[?'rollgate.dev/plan']
      || {{ include "rollgate.cel.mayBypass" "request.name" }}
    reason: Forbidden
    message: changing a Namespace's plan needs the verb bypass on rolloutrevisions.rollgate.dev
  - expression: >-
      !oldObject.metadata.?labels[?'rollgate.dev/plan'].hasValue()
      || oldObject.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') != 'true'
      || object.metadata.?labels[?'rollgate.dev/statefulsets'].orValue('') == 'true'
      || {{ include "rollgate.cel.mayBypass" "request.name" }}
    reason: Forbidden
    message: taking StatefulSets out of a Namespace's plan needs the verb bypass on rolloutrevisions.rollgate.dev
---
# The pods below the partition are made from this revision. The controller moves it once no stable pod is left.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-current-revision") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/held, operator: In, values: [waiting, rejected]}
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/status], operations: [UPDATE]}
  validations:
  - expression: |-
      oldObject.status.?currentRevision.orValue('') in ['', string(object.status.?currentRevision.orValue(''))]
      || {{ $own }}
      || {{ $releasing | indent 6 | trim }}
    message: a held StatefulSet keeps its current revision, so its status stands still until Rollgate is back
---
# During an upgrade, an older replica would take a StatefulSet for a Deployment, and select its pods by a label that they lack.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-pin") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
      - {key: rollgate.dev/managed, operator: Exists}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
    - {apiGroups: [networking.istio.io], apiVersions: [v1], resources: [destinationrules], operations: [UPDATE]}
  variables:
  - name: isMarked
    expression: >-
      [dyn(oldObject), dyn(object)].map(it, it.metadata.?annotations.orValue({}).exists(key,
        key.contains('rollgate.dev/') && it.metadata.annotations[key].contains('"workload":"statefulset/')))
  - name: selectors
    expression: >-
      [dyn(object).spec.?selector.orValue({})] + dyn(object).spec.?subsets.orValue([]).map(it, it.?labels.orValue({}))
  validations:
  - expression: >-
      variables.isMarked[1] ? !variables.selectors.exists(it, 'pod-template-hash' in it)
      : !variables.isMarked[0] || !variables.selectors.exists(it, 'controller-revision-hash' in it)
    message: a replica from before Rollgate's upgrade cannot steer the requests of a StatefulSet; try again in a moment
---
# It also covers a Namespace with no plan, since the list could otherwise be written before the label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-allowed-plans") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/status, namespaces/finalize], operations: [CREATE, UPDATE]}
  validations:
  - expression: >-
      object.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue('')
        == (oldObject == null ? '' : oldObject.metadata.?annotations[?'rollgate.dev/allowed-plans'].orValue(''))
      || {{ include "rollgate.cel.mayBypass" "object.metadata.name" }}
    reason: Forbidden
    message: changing the annotation rollgate.dev/allowed-plans needs the verb bypass on rolloutrevisions.rollgate.dev
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-revision") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [rollgate.dev]
      apiVersions: [v1]
      resources: [rolloutrevisions, rolloutrevisions/status]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  - name: not-rollgate
    expression: |-
      !({{ $own }})
      && !{{ $releasing | indent 6 | trim }}
  validations:
  - expression: request.operation != 'CREATE' && request.?subResource.orValue('') == ''
    reason: Forbidden
    message: only Rollgate creates a revision and writes its status
  - expression: |-
      request.operation != 'DELETE'
      || oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed', 'Superseded', 'Cancelled']
      || {{ include "rollgate.cel.collector" . | indent 6 | trim }}
    reason: Forbidden
    message: this revision is running, and its canary would go with it; end it with `rollgate rollback` or `rollgate release`
  - expression: >-
      request.operation != 'UPDATE' || object.spec.decisions.all(it,
      it in oldObject.spec.decisions || it.by == request.userInfo.username)
    reason: Forbidden
    message: a decision carries the name of the person who makes it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "rollgate.clusterMetadata" (list . "-freeze") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [rollgate.dev], apiVersions: [v1], resources: [rolloutfreezes, clusterrolloutfreezes], operations: [CREATE, UPDATE]}
  validations:
  - expression: >-
      object.spec.?by.orValue(request.userInfo.username) == request.userInfo.username
      || (oldObject != null && oldObject.spec == object.spec)
    reason: Forbidden
    message: a freeze carries the name of the person who declares or changes it; put your own in spec.by, or leave that out
{{- range list "-hold" "-namespace" "-current-revision" "-pin" "-allowed-plans" "-revision" "-freeze" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "rollgate.clusterMetadata" (list $ .) }}
spec:
  policyName: {{ include "rollgate.name" $ }}{{ . }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
      - {{ include "rollgate.scope" $ }}
{{- end }}
