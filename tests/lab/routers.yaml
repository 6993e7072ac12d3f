# The kinds of route that the lab declares: that of examples/routers/values.yaml, and one that uses every field of a layout.
routers:
- apiVersion: split.smi-spec.io/v1alpha4
  kind: TrafficSplit
  resource: trafficsplits
  layout:
    backends: [backends]
    service: service
    weight: weight
- apiVersion: appmesh.k8s.aws/v1beta2
  kind: VirtualRouter
  resource: virtualrouters
  layout:
    backends:
    - routes[].httpRoute.action.weightedTargets
    - routes[].http2Route.action.weightedTargets
    - routes[].grpcRoute.action.weightedTargets
    - routes[].tcpRoute.action.weightedTargets
    service: virtualNodeRef.name
    namespace: virtualNodeRef.namespace
    weight: weight
    maxWeight: 100
    observedGeneration: status.observedGeneration
