# Chart values that declare one more kind of route. Plans then name it: traffic: {routes: [{kind: TrafficSplit}]}
routers:
- apiVersion: split.smi-spec.io/v1alpha4
  kind: TrafficSplit
  resource: trafficsplits
  layout:
    backends: [backends]
    service: service
    weight: weight
