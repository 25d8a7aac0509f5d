# promtool test rules deploy/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a shift pages from its series' first sample, for 15 minutes; a return does not page
    interval: 1m
    input_series:
      - {series: 'edmstream_last_alert_timestamp_seconds{stream="a",kind="regime_shift"}', values: _x10 600x30}
      - {series: 'edmstream_last_alert_timestamp_seconds{stream="b",kind="regime_return"}', values: _x10 600x30}
      - {series: 'edmstream_last_alert_timestamp_seconds{stream="c",kind="early_warning"}', values: _x10 600x30}
      - {series: 'edmstream_last_alert_timestamp_seconds{stream="d",kind="anomaly"}', values: _x10 600x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: EdmstreamRegimeShift}
      - eval_time: 10m
        alertname: EdmstreamRegimeShift
        exp_alerts:
          - exp_labels: {stream: a, kind: regime_shift, severity: page}
            exp_annotations: {summary: a has changed its dynamics}
      - eval_time: 10m
        alertname: EdmstreamRegimeReturned
        exp_alerts:
          - exp_labels: {stream: b, kind: regime_return, severity: info}
            exp_annotations: {summary: b is back in an earlier regime}
      - eval_time: 10m
        alertname: EdmstreamEarlyWarning
        exp_alerts:
          - exp_labels: {stream: c, kind: early_warning, severity: warning}
            exp_annotations: {summary: c is losing stability}
      - {eval_time: 26m, alertname: EdmstreamRegimeShift}

  - name: skill collapses only where there was some, and only if it stays down
    interval: 1m
    input_series:
      - {series: 'edmstream_skill{stream="fell"}', values: 0.9x5 0.1x30}
      - {series: 'edmstream_usual_skill{stream="fell"}', values: 0.9x36}
      - {series: 'edmstream_skill{stream="dipped"}', values: 0.9x15 0.1x10 0.9x10}
      - {series: 'edmstream_usual_skill{stream="dipped"}', values: 0.9x36}
      - {series: 'edmstream_skill{stream="noise"}', values: 0x36}
      - {series: 'edmstream_usual_skill{stream="noise"}', values: 0.05x36}
    alert_rule_test:
      - eval_time: 25m
        alertname: EdmstreamSkillCollapse
        exp_alerts:
          - exp_labels: {stream: fell, severity: warning}
            exp_annotations: {summary: fell has lost over half of its forecast skill}

  - name: each feed is silent by its own measure
    interval: 1m
    input_series:
      - {series: 'edmstream_last_seen_timestamp_seconds{stream="stopped"}', values: 0x30}
      - {series: 'edmstream_silent_after_seconds{stream="stopped"}', values: 900x30}
      - {series: 'edmstream_last_seen_timestamp_seconds{stream="hourly"}', values: 0x30}
      - {series: 'edmstream_silent_after_seconds{stream="hourly"}', values: 36000x30}
      - {series: 'edmstream_last_seen_timestamp_seconds{stream="live"}', values: 0+60x30}
      - {series: 'edmstream_silent_after_seconds{stream="live"}', values: 900x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: EdmstreamSilentFeed}
      - eval_time: 20m
        alertname: EdmstreamSilentFeed
        exp_alerts:
          - exp_labels: {stream: stopped, severity: warning}
            exp_annotations: {summary: stopped has stopped sending}

  - name: a restart does not page, but a service that stays down or is no longer scraped does
    interval: 1m
    input_series:
      - {series: 'up{job="edmstream"}', values: 1 1 0 1 1 0x10 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: EdmstreamDown}
      - eval_time: 8m
        alertname: EdmstreamDown
        exp_alerts: &down
          - exp_labels: {job: edmstream, severity: page}
            exp_annotations: {summary: edmstream is down}
      - {eval_time: 30m, alertname: EdmstreamDown, exp_alerts: *down}

  - name: the service's own troubles
    interval: 1m
    input_series:
      - {series: 'edmstream_source_connected{source="mqtt://broker"}', values: 1x5 0x30}
      - {series: 'edmstream_sink_lag_seconds{sink="out.jsonl"}', values: 0+60x30}
      - {series: edmstream_backlog_readings, values: 50000x30}
      - {series: 'edmstream_rejected_total{reason="malformed"}', values: 0+5x30}
      - {series: 'edmstream_rejected_total{reason="too_large"}', values: 0x10 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: EdmstreamSourceDown}
      - {eval_time: 4m, alertname: EdmstreamSinkBehind}
      - {eval_time: 4m, alertname: EdmstreamOverloaded}
      - eval_time: 20m
        alertname: EdmstreamSourceDown
        exp_alerts:
          - exp_labels: {source: "mqtt://broker", severity: page}
            exp_annotations: {summary: "edmstream cannot receive from mqtt://broker"}
      - eval_time: 20m
        alertname: EdmstreamSinkBehind
        exp_alerts:
          - exp_labels: {sink: out.jsonl, severity: warning}
            exp_annotations: {summary: out.jsonl is over five minutes behind}
      - eval_time: 20m
        alertname: EdmstreamOverloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: edmstream cannot keep up with its feeds}
      - eval_time: 28m
        alertname: EdmstreamRejecting
        exp_alerts:
          - exp_labels: {reason: malformed, severity: warning}
            exp_annotations: {summary: edmstream keeps refusing readings (malformed)}
