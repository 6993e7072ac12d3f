# First run kustomize-controller with --feature-gates=CancelHealthCheckOnNewRevision=true, as ./flux-system does.
# Otherwise Flux applies no revert while a rollout waits at a gate, and the canary keeps its traffic until the timeout.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shop, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./shop
  interval: 10m
  prune: true
  wait: true
  timeout: 2h   # longer than the plan, approvals included
  healthCheckExprs:
  - apiVersion: apps/v1
    kind: Deployment
    failed: >-
      metadata.?labels[?'rollgate.dev/held'].orValue('') == 'rejected' ||
      status.?conditions.orValue([]).exists(it, it.?reason.orValue('') == 'ProgressDeadlineExceeded')
    current: >-
      !metadata.?labels[?'rollgate.dev/held'].hasValue() &&
      [status.?replicas, status.?updatedReplicas, status.?availableReplicas].all(it, it.orValue(0) == spec.replicas)
  - apiVersion: apps/v1
    kind: DaemonSet
    failed: metadata.?labels[?'rollgate.dev/held'].orValue('') == 'rejected'
    current: >-
      !metadata.?labels[?'rollgate.dev/held'].hasValue() &&
      [status.?updatedNumberScheduled, status.?numberAvailable].all(it, it.orValue(0) == status.desiredNumberScheduled)
  - apiVersion: apps/v1
    kind: StatefulSet
    failed: metadata.?labels[?'rollgate.dev/held'].orValue('') == 'rejected'
    current: >-
      !metadata.?labels[?'rollgate.dev/held'].hasValue() && status.?availableReplicas.orValue(0) == spec.replicas &&
      (spec.updateStrategy.type == 'OnDelete' ||
      status.?updatedReplicas.orValue(0) + spec.updateStrategy.?rollingUpdate.?partition.orValue(0) >= spec.replicas)
