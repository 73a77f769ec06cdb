rule_files: [../../deploy/prometheus/rules.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'fabricbench_build_info{job="a", instance="b"}', values: 1x400}
      - {series: 'fabricbench_last_run_timestamp_seconds{job="a", instance="b", suite="nightly"}', values: 0x400}
    alert_rule_test:
      - {eval_time: 25h, alertname: FabricbenchNightlyDidNotRun, exp_alerts: []}
      - {eval_time: 27h, alertname: FabricbenchNightlyNeverRan, exp_alerts: []}
      - eval_time: 27h
        alertname: FabricbenchNightlyDidNotRun
        exp_alerts:
          - exp_labels: {job: a, instance: b, suite: nightly, urgency: warning}
            exp_annotations: {summary: The nightly check has not finished for over a day.}
  - interval: 5m
    input_series:
      - {series: 'fabricbench_build_info{job="a", instance="b"}', values: 1x400}
    alert_rule_test:
      - eval_time: 27h
        alertname: FabricbenchNightlyNeverRan
        exp_alerts:
          - exp_labels: {job: a, instance: b, urgency: warning}
            exp_annotations: {summary: The nightly check has never finished.}
