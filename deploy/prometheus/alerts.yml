groups:
  - name: muster
    rules:
      - alert: MusterCoordinatorDown
        expr: up{job="muster-coordinator"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer.

      - alert: MusterJobStalled
        expr: changes(muster_job_step[10m]) == 0 and muster_job_step offset 10m
        labels: {severity: critical}
        annotations:
          summary: Job {{ $labels.job_id }} has made no step for 10 minutes.

      - alert: MusterStateWritesFail
        expr: increase(muster_state_write_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The coordinator cannot write to its state folder, so checkpoints are not saved.

      - alert: MusterWorkerLost
        expr: increase(muster_workers_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker was lost in the last 10 minutes. The coordinator's log names it.

      - alert: MusterWaitingOnData
        expr: rate(muster_worker_data_wait_seconds_total[2m]) > 0.3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} waits for data over 30% of the time.
