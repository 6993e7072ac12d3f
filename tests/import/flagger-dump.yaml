# As `kubectl get -o yaml` gives it between two rollouts.
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: pay, namespace: shop, generation: 7, resourceVersion: "812"}
  spec:
    replicas: 0
    selector: {matchLabels: {app: pay}}
    template:
      metadata: {labels: {app: pay}}
      spec: {containers: [{name: app, image: "app:v1"}]}
  status: {observedGeneration: 7}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: pay, namespace: shop}
  spec: {minReplicas: 3, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pay}}
- apiVersion: v1
  kind: Service
  metadata:
    name: pay
    namespace: shop
    annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled, owner: payments}
  spec:
    type: NodePort
    selector: {app: pay-primary}
    ports: [{name: http, port: 80, targetPort: 8080}]
- apiVersion: flagger.app/v1beta1
  kind: AlertProvider
  metadata: {name: chat, namespace: shop}
  spec: {type: slack, channel: payments, address: "https://chat.example/hook"}
- apiVersion: flagger.app/v1beta1
  kind: Canary
  metadata: {name: pay, namespace: shop, labels: {team: payments}}
  spec:
    provider: istio
    metricsServer: http://prometheus:9090
    progressDeadlineSeconds: 120
    revertOnDeletion: false
    targetRef: {apiVersion: apps/v1, kind: Deployment, name: pay}
    autoscalerRef: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: pay}
    service:
      port: 80
      targetPort: 8080
      hosts: [pay.test]
      gateways: [public]
      retries: {attempts: 2}
      apex: {labels: {tier: front}}
      canary: {labels: {tier: test}}
    analysis:
      interval: 30s
      threshold: 2
      stepWeights: [5, 25]
      maxWeight: 50
      stepWeightPromotion: 50
      mirror: true
      mirrorWeight: 10
      canaryReadyThreshold: 75
      sessionAffinity: {cookieName: side, maxAge: 600}
      metrics:
      - {name: request-duration, threshold: 400, thresholdRange: {max: 500}, templateVariables: {a: b}}
      webhooks:
      - {name: load, url: "http://tester/", retries: 8, disableTLS: true, metadata: {cmd: "hey http://pay-canary/"}}
      alerts:
      - {name: chat, severity: info, providerRef: {name: chat}}
  status: {phase: Succeeded}
