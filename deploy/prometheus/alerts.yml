# Every rule joins the replicas of a job, so that one fault raises one alert.
# After a change, run: promtool test rules alerts.test.yml
groups:
  - name: reticent-service
    rules:
      - alert: ReticentDown
        expr: max by (job) (up{job=~"reticent.*"}) == 0 or absent(up{job=~"reticent.*"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica can be scraped. The service is down, or it refuses Prometheus's key.
          runbook: docs/guides/runbook.md#the-service-is-down

      - alert: ReticentReplicaDown
        expr: avg by (job) (up{job=~"reticent.*"}) > 0 < 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Some replicas answer and others do not.
          runbook: docs/guides/runbook.md#the-service-is-down

      - alert: ReticentRecordsUnwritable
        expr: min by (job) (reticent_records_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A replica cannot write the records, so it gives no predictions.
          runbook: docs/guides/runbook.md#the-records-cannot-be-written

      - alert: ReticentNoModel
        expr: count by (job) (reticent_records_up unless on (job, instance) reticent_model_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A replica has no model to serve.
          runbook: docs/guides/runbook.md#a-model-is-refused-or-missing

      - alert: ReticentModelRefused
        expr: max by (job) (reticent_models_refused) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A model's current version failed its checks, or its folder is gone.
          runbook: docs/guides/runbook.md#a-model-is-refused-or-missing

      # Probes and scrapes are left out, or they would drown a clinic's few requests.
      - alert: ReticentErrors
        expr: |
          (sum by (job) (increase(reticent_requests_total{status=~"5..", route!~"/health/.*|/metrics"}[15m])) > 2)
          / sum by (job) (increase(reticent_requests_total{route!~"/health/.*|/metrics"}[15m]))
          > 0.05
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: More than 5% of requests fail on the server's side.
          runbook: docs/guides/runbook.md#requests-fail-or-are-slow

      - alert: ReticentSlow
        expr: |
          histogram_quantile(0.95,
            sum by (job, le) (rate(reticent_request_seconds_bucket{route="/predict"}[10m]))
          ) > 2.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than 5% of requests to /predict take over 2.5 s.
          runbook: docs/guides/runbook.md#requests-fail-or-are-slow

  - name: reticent-upkeep
    rules:
      - alert: ReticentCredentialsRefused
        # Each open tab meets the end of its session, and a shift's sessions end together.
        expr: sum by (job) (increase(reticent_refusals_total{cause!="ended_session"}[10m])) > 30
        labels:
          severity: warning
        annotations:
          summary: More than 30 credentials were refused in ten minutes.
          runbook: docs/guides/runbook.md#credentials-are-refused

      - alert: ReticentKeyExpiring
        expr: max by (job, key) (reticent_key_expiry_timestamp_seconds) - time() < 14 * 86400
        labels:
          severity: warning
        annotations:
          summary: The key {{ $labels.key }} expires within 14 days.
          runbook: docs/guides/runbook.md#a-key-is-about-to-expire

      - alert: ReticentBackupOverdue
        expr: time() - max by (job) (reticent_backup_timestamp_seconds) > 30 * 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No backup was made in the last 30 hours.
          runbook: docs/guides/runbook.md#a-backup-is-overdue

      - alert: ReticentErasurePending
        expr: max by (job) (reticent_erasures_pending) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An erased patient's bytes are still in SQLite's write-ahead log.
          runbook: docs/guides/runbook.md#an-erasure-is-pending

  - name: reticent-models
    rules:
      # While no replica reports an alarm's state, its last state counts, for up to an hour.
      - alert: ReticentAlarm
        expr: last_over_time(max by (job, model, version, alarm) (reticent_alarm)[1h:30s]) == 1
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.alarm }} alarm of {{ $labels.model }} {{ $labels.version }} is raised.
          runbook: docs/guides/runbook.md#an-alarm-is-raised

      # This one fires again for each new alarm, of any version, while the one above stays as it was.
      - alert: ReticentAlarmUnacknowledged
        expr: last_over_time(max by (job, model) (reticent_alarms_unacknowledged)[1h:30s]) > 0
        labels:
          severity: warning
        annotations:
          summary: A version of {{ $labels.model }} has an alarm that nobody has acknowledged.
          runbook: docs/guides/runbook.md#an-alarm-is-raised

      # The time is 0 while the very first report is being made, which `for` waits out.
      - alert: ReticentMonitoringStale
        expr: time() - max by (job, model, version) (reticent_monitoring_timestamp_seconds) > 15 * 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The alarms of {{ $labels.model }} {{ $labels.version }} have no recent report behind them.
          runbook: docs/guides/runbook.md#monitoring-is-stale
