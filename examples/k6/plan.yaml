# Run launcher.py and load.js in a pod that has Python and k6, behind a Service named k6.
apiVersion: rollgate.dev/v1
kind: RolloutPlan
metadata: {name: load-tested}
spec:
  traffic: {routes: [{kind: HTTPRoute}]}
  steps: [{weight: 20, duration: 5m}]
  analysis: {failureThreshold: 1}
  hooks:
  - name: k6
    type: pre-rollout
    url: http://k6/
    async: true
    timeout: 5m
    templated: true
    metadata: {target: "{{ canary.url }}/", duration: 1m}
