# promtool test rules alerts.test.yml
# Each series has one value a minute, from time 0. The instances a and b are replicas.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: One replica stops, and later the other
    interval: 1m
    input_series:
      - series: up{job="reticent", instance="a"}
        values: 1x4 0x60
      - series: up{job="reticent", instance="b"}
        values: 1x29 0x35
    alert_rule_test:
      - {alertname: ReticentReplicaDown, eval_time: 10m, exp_alerts: []}
      - alertname: ReticentReplicaDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: Some replicas answer and others do not.
              runbook: docs/guides/runbook.md#the-service-is-down
      - {alertname: ReticentDown, eval_time: 20m, exp_alerts: []}
      - {alertname: ReticentDown, eval_time: 31m, exp_alerts: []}
      - alertname: ReticentDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: reticent, severity: critical}
            exp_annotations:
              summary: No replica can be scraped. The service is down, or it refuses Prometheus's key.
              runbook: docs/guides/runbook.md#the-service-is-down
      - {alertname: ReticentReplicaDown, eval_time: 45m, exp_alerts: []}

  - name: Every pod is gone, while another job lives
    interval: 1m
    input_series:
      - series: up{job="reticent", instance="a"}
        values: 1x19 stale
      - series: up{job="node", instance="c"}
        values: 1x30
    alert_rule_test:
      - {alertname: ReticentDown, eval_time: 15m, exp_alerts: []}
      - {alertname: ReticentReplicaDown, eval_time: 15m, exp_alerts: []}
      - alertname: ReticentDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica can be scraped. The service is down, or it refuses Prometheus's key.
              runbook: docs/guides/runbook.md#the-service-is-down

  - name: The database restarts, and later fails for one replica and then for both
    interval: 1m
    input_series:
      - series: reticent_records_up{job="reticent", instance="a"}
        values: 1 1 0 0 1x5 0x20
      - series: reticent_records_up{job="reticent", instance="b"}
        values: 1 1 0 0 1x15 0x10
    alert_rule_test:
      - {alertname: ReticentRecordsUnwritable, eval_time: 3m, exp_alerts: []}
      - {alertname: ReticentRecordsUnwritable, eval_time: 8m, exp_alerts: []}
      - alertname: ReticentRecordsUnwritable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: reticent, severity: critical}
            exp_annotations:
              summary: A replica cannot write the records, so it gives no predictions.
              runbook: docs/guides/runbook.md#the-records-cannot-be-written
      - alertname: ReticentRecordsUnwritable
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: reticent, severity: critical}
            exp_annotations:
              summary: A replica cannot write the records, so it gives no predictions.
              runbook: docs/guides/runbook.md#the-records-cannot-be-written

  - name: One replica loses its only model
    interval: 1m
    input_series:
      - series: reticent_records_up{job="reticent", instance="a"}
        values: 1x20
      - series: reticent_records_up{job="reticent", instance="b"}
        values: 1x20
      - series: reticent_model_info{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa"}
        values: 1x20
      - series: reticent_model_info{job="reticent", instance="b", model="mci", version="0001-aaaaaaaa"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: ReticentNoModel, eval_time: 9m, exp_alerts: []}
      - alertname: ReticentNoModel
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: reticent, severity: critical}
            exp_annotations:
              summary: A replica has no model to serve.
              runbook: docs/guides/runbook.md#a-model-is-refused-or-missing

  - name: A version is caught half copied, and later one is refused for good
    interval: 1m
    input_series:
      - series: reticent_models_refused{job="reticent", instance="a"}
        values: 0 1 1 0x10 1x20
      - series: reticent_models_refused{job="reticent", instance="b"}
        values: 0 1 1 0x10 1x20
    alert_rule_test:
      - {alertname: ReticentModelRefused, eval_time: 2m, exp_alerts: []}
      - {alertname: ReticentModelRefused, eval_time: 12m, exp_alerts: []}
      - alertname: ReticentModelRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: A model's current version failed its checks, or its folder is gone.
              runbook: docs/guides/runbook.md#a-model-is-refused-or-missing

  - name: Failures rise from 1% to 17%, among many health checks
    interval: 1m
    input_series:
      - series: reticent_requests_total{job="reticent", instance="a", route="/predict", status="200"}
        values: 0+100x60
      - series: reticent_requests_total{job="reticent", instance="b", route="/predict", status="200"}
        values: 0+100x60
      - series: reticent_requests_total{job="reticent", instance="a", route="/predict", status="503"}
        values: 0+1x30 50+20x29
      - series: reticent_requests_total{job="reticent", instance="b", route="/predict", status="503"}
        values: 0+1x30 50+20x29
      - series: reticent_requests_total{job="reticent", instance="a", route="/health/live", status="200"}
        values: 0+1000x60
    alert_rule_test:
      - {alertname: ReticentErrors, eval_time: 25m, exp_alerts: []}
      - alertname: ReticentErrors
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: reticent, severity: critical}
            exp_annotations:
              summary: More than 5% of requests fail on the server's side.
              runbook: docs/guides/runbook.md#requests-fail-or-are-slow

  - name: One failure in a quiet clinic, callers' mistakes and failed probes are not errors
    interval: 1m
    input_series:
      - series: reticent_requests_total{job="reticent", instance="a", route="/predict", status="500"}
        values: 0x10 1x20
      - series: reticent_requests_total{job="reticent", instance="a", route="/predict", status="200"}
        values: 0x10 1x20
      - series: reticent_requests_total{job="reticent", instance="a", route="/predict", status="422"}
        values: 0x10 5x20
      - series: reticent_requests_total{job="reticent", instance="a", route="/health/ready", status="503"}
        values: 0+12x30
    alert_rule_test:
      - {alertname: ReticentErrors, eval_time: 20m, exp_alerts: []}

  - name: Predictions become slow, while exports always were
    interval: 1m
    input_series:
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predict", le="2.5"}
        values: 0+100x30 3080+80x39
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predict", le="10.0"}
        values: 0+100x70
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predict", le="+Inf"}
        values: 0+100x70
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predictions", le="2.5"}
        values: 0x70
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predictions", le="10.0"}
        values: 0+100x70
      - series: reticent_request_seconds_bucket{job="reticent", instance="a", route="/predictions", le="+Inf"}
        values: 0+100x70
    alert_rule_test:
      - {alertname: ReticentSlow, eval_time: 30m, exp_alerts: []}
      - {alertname: ReticentSlow, eval_time: 40m, exp_alerts: []}
      - alertname: ReticentSlow
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: More than 5% of requests to /predict take over 2.5 s.
              runbook: docs/guides/runbook.md#requests-fail-or-are-slow

  - name: Refusals pass the limit only when the replicas are added up
    interval: 1m
    input_series:
      - series: reticent_refusals_total{job="reticent", instance="a", cause="revoked"}
        values: 0+1x20 22+2x20
      - series: reticent_refusals_total{job="reticent", instance="b", cause="revoked"}
        values: 0+1x20 22+2x20
      - series: reticent_refusals_total{job="reticent", instance="b", cause="ended_session"}
        values: 0+9x40
    alert_rule_test:
      - {alertname: ReticentCredentialsRefused, eval_time: 20m, exp_alerts: []}
      - alertname: ReticentCredentialsRefused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: More than 30 credentials were refused in ten minutes.
              runbook: docs/guides/runbook.md#credentials-are-refused

  - name: One key expires in 14 days and 10 minutes, and another in 90 days
    interval: 1m
    input_series:
      - series: reticent_key_expiry_timestamp_seconds{job="reticent", instance="a", key="ward-3"}
        values: 1210200x20
      - series: reticent_key_expiry_timestamp_seconds{job="reticent", instance="b", key="ward-3"}
        values: 1210200x20
      - series: reticent_key_expiry_timestamp_seconds{job="reticent", instance="a", key="ward-4"}
        values: 7776000x20
      - series: reticent_key_expiry_timestamp_seconds{job="reticent", instance="b", key="ward-4"}
        values: 7776000x20
    alert_rule_test:
      - {alertname: ReticentKeyExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: ReticentKeyExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: reticent, key: ward-3, severity: warning}
            exp_annotations:
              summary: The key ward-3 expires within 14 days.
              runbook: docs/guides/runbook.md#a-key-is-about-to-expire

  - name: The last backup was 29 hours before time 0, and the next is 2 hours after
    interval: 1m
    input_series:
      - series: reticent_backup_timestamp_seconds{job="reticent", instance="a"}
        values: -104400x119 7200x30
      - series: reticent_backup_timestamp_seconds{job="reticent", instance="b"}
        values: -104400x119 7200x30
    alert_rule_test:
      - {alertname: ReticentBackupOverdue, eval_time: 55m, exp_alerts: []}
      - alertname: ReticentBackupOverdue
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: No backup was made in the last 30 hours.
              runbook: docs/guides/runbook.md#a-backup-is-overdue
      - {alertname: ReticentBackupOverdue, eval_time: 125m, exp_alerts: []}

  - name: A reader holds up one erasure briefly, and another for long
    interval: 1m
    input_series:
      - series: reticent_erasures_pending{job="reticent", instance="a"}
        values: 1x5 0x20 1x30
      - series: reticent_erasures_pending{job="reticent", instance="b"}
        values: 1x5 0x20 1x30
    alert_rule_test:
      - {alertname: ReticentErasurePending, eval_time: 5m, exp_alerts: []}
      - {alertname: ReticentErasurePending, eval_time: 25m, exp_alerts: []}
      - alertname: ReticentErasurePending
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: reticent, severity: warning}
            exp_annotations:
              summary: An erased patient's bytes are still in SQLite's write-ahead log.
              runbook: docs/guides/runbook.md#an-erasure-is-pending

  - name: An alarm outlasts a restart under a new name, and ends when a replica says so
    interval: 1m
    input_series:
      - series: reticent_alarm{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa", alarm="accuracy"}
        values: 0x4 1x9 stale
      - series: reticent_alarm{job="reticent", instance="b", model="mci", version="0001-aaaaaaaa", alarm="accuracy"}
        values: 0x4 1x9 stale
      - series: reticent_alarm{job="reticent", instance="c", model="mci", version="0001-aaaaaaaa", alarm="accuracy"}
        values: _x40 1x9 0x9 stale
      - series: reticent_alarm{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa", alarm="drift"}
        values: 0x14 stale
    alert_rule_test:
      - {alertname: ReticentAlarm, eval_time: 3m, exp_alerts: []}
      - alertname: ReticentAlarm
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, alarm: accuracy, severity: warning}
            exp_annotations:
              summary: The accuracy alarm of mci 0001-aaaaaaaa is raised.
              runbook: docs/guides/runbook.md#an-alarm-is-raised
      - alertname: ReticentAlarm
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, alarm: accuracy, severity: warning}
            exp_annotations:
              summary: The accuracy alarm of mci 0001-aaaaaaaa is raised.
              runbook: docs/guides/runbook.md#an-alarm-is-raised
      - alertname: ReticentAlarm
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, alarm: accuracy, severity: warning}
            exp_annotations:
              summary: The accuracy alarm of mci 0001-aaaaaaaa is raised.
              runbook: docs/guides/runbook.md#an-alarm-is-raised
      - {alertname: ReticentAlarm, eval_time: 52m, exp_alerts: []}
      - {alertname: ReticentAlarm, eval_time: 65m, exp_alerts: []}

  - name: The alarm of a version that is gone ends after an hour
    interval: 1m
    input_series:
      - series: reticent_alarm{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa", alarm="drift"}
        values: 1x9 stale
      - series: reticent_alarm{job="reticent", instance="b", model="mci", version="0001-aaaaaaaa", alarm="drift"}
        values: 1x9 stale
    alert_rule_test:
      - alertname: ReticentAlarm
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, alarm: drift, severity: warning}
            exp_annotations:
              summary: The drift alarm of mci 0001-aaaaaaaa is raised.
              runbook: docs/guides/runbook.md#an-alarm-is-raised
      - {alertname: ReticentAlarm, eval_time: 75m, exp_alerts: []}

  - name: An alarm outlasts a restart, is acknowledged, and is followed by another
    interval: 1m
    input_series:
      - series: reticent_alarms_unacknowledged{job="reticent", instance="a", model="mci"}
        values: 0x4 1x4 stale
      - series: reticent_alarms_unacknowledged{job="reticent", instance="b", model="mci"}
        values: _x20 1x4 0x9 1x9
    alert_rule_test:
      - {alertname: ReticentAlarmUnacknowledged, eval_time: 3m, exp_alerts: []}
      - alertname: ReticentAlarmUnacknowledged
        eval_time: 15m
        exp_alerts: &unacknowledged
          - exp_labels: {job: reticent, model: mci, severity: warning}
            exp_annotations:
              summary: A version of mci has an alarm that nobody has acknowledged.
              runbook: docs/guides/runbook.md#an-alarm-is-raised
      - {alertname: ReticentAlarmUnacknowledged, eval_time: 30m, exp_alerts: []}
      - {alertname: ReticentAlarmUnacknowledged, eval_time: 40m, exp_alerts: *unacknowledged}

  - name: The first report takes 10 minutes, and reports stop after 40
    interval: 1m
    input_series:
      - series: reticent_monitoring_timestamp_seconds{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa"}
        values: 0x9 600+60x30 2400x50
      - series: reticent_monitoring_timestamp_seconds{job="reticent", instance="b", model="mci", version="0001-aaaaaaaa"}
        values: 0x9 600+60x30 2400x50
    alert_rule_test:
      - {alertname: ReticentMonitoringStale, eval_time: 9m, exp_alerts: []}
      - {alertname: ReticentMonitoringStale, eval_time: 40m, exp_alerts: []}
      - {alertname: ReticentMonitoringStale, eval_time: 60m, exp_alerts: []}
      - alertname: ReticentMonitoringStale
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, severity: warning}
            exp_annotations:
              summary: The alarms of mci 0001-aaaaaaaa have no recent report behind them.
              runbook: docs/guides/runbook.md#monitoring-is-stale

  - name: The first report never comes
    interval: 1m
    input_series:
      - series: reticent_monitoring_timestamp_seconds{job="reticent", instance="a", model="mci", version="0001-aaaaaaaa"}
        values: 0x40
      - series: reticent_monitoring_timestamp_seconds{job="reticent", instance="b", model="mci", version="0001-aaaaaaaa"}
        values: 0x40
    alert_rule_test:
      - alertname: ReticentMonitoringStale
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: reticent, model: mci, version: 0001-aaaaaaaa, severity: warning}
            exp_annotations:
              summary: The alarms of mci 0001-aaaaaaaa have no recent report behind them.
              runbook: docs/guides/runbook.md#monitoring-is-stale
