groups:
- name: rollgate
  rules:
  - alert: RollgateHasNoLeader
    expr: sum by (namespace, job) (rollgate_leader) == 0 or absent(rollgate_leader)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No Rollgate replica is acting, so rollouts and rollbacks stand still.
  - alert: RollgateCertificateExpires
    expr: (rollgate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The webhook's certificate expires within a week. After that, gated changes are refused.
  - alert: RollgateAdmissionIsSlow
    expr: histogram_quantile(0.99, sum by (namespace, job, le) (rate(rollgate_admission_duration_seconds_bucket[5m]))) > 0.5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: One admission review in a hundred takes more than half a second.
  - alert: RollgateCannotUseKubernetes
    expr: >-
      sum by (namespace, job) (rate(rollgate_kubernetes_requests_total{result=~"refused|unreachable"}[5m])) > 0
      or sum by (namespace, job) (rate(rollgate_watch_failures_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Calls to the Kubernetes API keep failing. Rollgate's log names the cause.
  - alert: RollgateRevisionFailed
    expr: sum by (namespace, job) (increase(rollgate_revisions_finished_total{result="Failed"}[10m])) > 0
    labels: {severity: info}
    annotations:
      summary: A revision was rolled back. Run kubectl get rolloutrevisions -A.
  - alert: RollgateRevisionIsStalled
    expr: max by (workload_namespace, workload) (rollgate_revision_stalled) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A rollout cannot go on. Run rollgate status deploy/{{ $labels.workload }} -n {{ $labels.workload_namespace }}.
  - alert: RollgateApprovalIsOverdue
    expr: max by (workload_namespace, workload, gate) (rollgate_gate_waiting_seconds) > 86400
    labels: {severity: info}
    annotations:
      summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} has waited over a day for {{ $labels.gate }}."
  - alert: RollgateRecordsAreNotDelivered
    expr: sum by (namespace, job) (rollgate_records_unsent) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The webhook for records has not taken some finished revisions. Rollgate's log names the cause.
