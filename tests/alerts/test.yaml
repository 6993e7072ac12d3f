# Run with: promtool test rules tests/alerts/test.yaml
rule_files: [../../charts/rollgate/files/alerts.yaml]
tests:
- name: a healthy installation raises nothing
  interval: 1m
  input_series:
  - {series: 'rollgate_leader{pod="a"}', values: 1x30}
  - {series: 'rollgate_leader{pod="b"}', values: 0x30}
  - {series: rollgate_certificate_expiry_timestamp_seconds, values: 5000000x30}
  - {series: 'rollgate_admission_duration_seconds_bucket{le="0.5"}', values: 0+10x30}
  - {series: 'rollgate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x30}
  - {series: 'rollgate_kubernetes_requests_total{result="stale"}', values: 0+5x30}
  - {series: 'rollgate_revisions_finished_total{result="Failed"}', values: 0x30}
  - {series: 'rollgate_revision_stalled{workload="web"}', values: 0x30}
  - {series: 'rollgate_gate_waiting_seconds{workload="web"}', values: 0+60x30}
  - {series: rollgate_records_unsent, values: 0x20 1x2 0x8}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 30m, exp_samples: []}
- name: every alert can fire
  interval: 1m
  input_series:
  - {series: rollgate_leader, values: 0x30}
  - {series: rollgate_certificate_expiry_timestamp_seconds, values: 86400x30}
  - {series: 'rollgate_admission_duration_seconds_bucket{le="0.5"}', values: 0x30}
  - {series: 'rollgate_admission_duration_seconds_bucket{le="2.5"}', values: 0+10x30}
  - {series: 'rollgate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x30}
  - {series: 'rollgate_kubernetes_requests_total{result="unreachable"}', values: 0+5x30}
  - {series: 'rollgate_revisions_finished_total{result="Failed"}', values: 0x25 1x4}
  - {series: 'rollgate_revision_stalled{workload="web"}', values: 1x30}
  - {series: 'rollgate_gate_waiting_seconds{workload="web"}', values: 90000+60x30}
  - {series: rollgate_records_unsent, values: 1x30}
  promql_expr_test:
  - expr: count(ALERTS{alertstate="firing"})
    eval_time: 30m
    exp_samples: [{labels: "{}", value: 8}]
