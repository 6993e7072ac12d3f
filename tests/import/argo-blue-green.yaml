apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata: {name: quick}
spec:
  args: [{name: host}, {name: patience, value: "10"}, {name: tries, value: "9"}]
  dryRun: [{metricName: spend}]
  measurementRetention: [{metricName: latency, limit: 20}]
  metrics:
  - name: latency
    interval: 30s
    initialDelay: 1m
    count: "{{ args.tries }}"
    failureLimit: 2
    inconclusiveLimit: 1
    successCondition: result < 150
    provider:
      web:
        url: http://{{ args.host }}/stats
        jsonPath: "{$.p99}"
        timeoutSeconds: 5
        headers: [{key: Accept, value: application/json}]
  - name: restarts
    failureLimit: 4
    successCondition: len(result) == 0 || result[0] < 1
    provider:
      prometheus: {address: "http://prometheus:9090", query: "sum(increase(restarts_total[5m]))", timeout: "{{ args.patience }}"}
  - name: spend
    interval: 1m
    failureLimit: 1
    failureCondition: default(result, 0) > 20.5
    provider:
      datadog: {apiVersion: v1, interval: 2m, query: "avg:spend{*}", secretRef: {name: billing, namespaced: true}}
---
apiVersion: v1
kind: Service
metadata: {name: quotes}
spec:
  selector: {app: quotes}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: quotes-preview}
spec:
  selector: {app: quotes}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: quotes}
spec:
  minReplicas: 4
  maxReplicas: 8
  scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: quotes}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: quotes
  labels: {team: pricing}
  annotations:
    notifications.argoproj.io/subscribe.on-rollout-aborted.slack: on-call
    notifications.argoproj.io/subscribe.on-rollout-completed.slack: releases
    notifications.argoproj.io/subscribe.on-rollout-paused.teams: qa
    notifications.argoproj.io/subscribe.on-rollout-step-completed.slack: releases
    notifications.argoproj.io/subscribe.on-rollout-aborted.pagerduty: pricing
spec:
  minReadySeconds: 5
  progressDeadlineSeconds: 300
  progressDeadlineAbort: true
  rollbackWindow: {revisions: 2}
  selector: {matchLabels: {app: quotes}}
  template:
    metadata: {labels: {app: quotes}}
    spec: {containers: [{name: app, image: "app:v1"}]}
  strategy:
    blueGreen:
      activeService: quotes
      previewService: quotes-preview
      previewReplicaCount: 2
      autoPromotionEnabled: false
      autoPromotionSeconds: 60
      scaleDownDelaySeconds: 45
      previewMetadata: {labels: {role: preview}, annotations: {note: preview}}
      antiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: {weight: 1}}
      prePromotionAnalysis:
        templates: [{templateName: quick, clusterScope: true}]
        args: [{name: host, value: quotes-preview}, {name: tries, value: "3"}]
        analysisRunMetadata: {labels: {team: pricing}}
