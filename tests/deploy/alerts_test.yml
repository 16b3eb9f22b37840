# For `promtool test rules`. Each alert fires on its trouble, and on nothing near it.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'muster_job_step{job_id="stuck"}', values: 0+100x5 500x20}
      - {series: 'muster_job_step{job_id="slow"}', values: 0x8 1x8 2x8}
      - {series: 'muster_job_step{job_id="new"}', values: _x15 0x10}
      - {series: 'muster_job_step{job_id="ended"}', values: 0+100x5 stale}
    alert_rule_test:
      - {eval_time: 12m, alertname: MusterJobStalled, exp_alerts: []}
      - eval_time: 17m
        alertname: MusterJobStalled
        exp_alerts:
          - exp_labels: {job_id: stuck, severity: critical}
            exp_annotations: {summary: Job stuck has made no step for 10 minutes.}

  - interval: 1m
    input_series:
      # The fall to 0 is a restart of the coordinator.
      - {series: muster_workers_lost_total, values: 0x5 1x20 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: MusterWorkerLost, exp_alerts: []}
      - eval_time: 7m
        alertname: MusterWorkerLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A worker was lost in the last 10 minutes. The coordinator's log names it.
      - {eval_time: 30m, alertname: MusterWorkerLost, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'muster_worker_data_wait_seconds_total{instance="box-0"}', values: 0+30x10}
      - {series: 'muster_worker_data_wait_seconds_total{instance="box-1"}', values: 0+6x10}
      - {series: 'muster_worker_data_wait_seconds_total{instance="box-2"}', values: 0x7 55x3}
    alert_rule_test:
      - eval_time: 9m
        alertname: MusterWaitingOnData
        exp_alerts:
          - exp_labels: {instance: box-0, severity: warning}
            exp_annotations: {summary: Worker box-0 waits for data over 30% of the time.}

  - interval: 1m
    input_series:
      - {series: 'up{job="muster-coordinator"}', values: 1 0 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: MusterCoordinatorDown, exp_alerts: []}
      - eval_time: 7m
        alertname: MusterCoordinatorDown
        exp_alerts:
          - exp_labels: {job: muster-coordinator, severity: critical}
            exp_annotations: {summary: The coordinator does not answer.}

  - interval: 1m
    input_series:
      - {series: muster_state_write_failures_total, values: 0x5 1 2 3 3x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MusterStateWritesFail, exp_alerts: []}
      - eval_time: 8m
        alertname: MusterStateWritesFail
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The coordinator cannot write to its state folder, so checkpoints are not saved.
      - {eval_time: 20m, alertname: MusterStateWritesFail, exp_alerts: []}
