groups:
  - name: edmstream-streams
    rules:
      # These use the time of the last alert, since increase() would miss a counter that appears already at 1.
      - alert: EdmstreamRegimeShift
        expr: time() - edmstream_last_alert_timestamp_seconds{kind="regime_shift"} < 900
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.stream }} has changed its dynamics"

      - alert: EdmstreamRegimeReturned
        expr: time() - edmstream_last_alert_timestamp_seconds{kind="regime_return"} < 900
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} is back in an earlier regime"

      - alert: EdmstreamEarlyWarning
        expr: time() - edmstream_last_alert_timestamp_seconds{kind="early_warning"} < 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is losing stability"

      - alert: EdmstreamSkillCollapse
        expr: edmstream_skill < edmstream_usual_skill / 2 and edmstream_usual_skill > 0.3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has lost over half of its forecast skill"

      - alert: EdmstreamSilentFeed
        expr: time() - edmstream_last_seen_timestamp_seconds > edmstream_silent_after_seconds
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has stopped sending"

  - name: edmstream-service
    rules:
      - alert: EdmstreamDown
        expr: up{job="edmstream"} == 0 or absent(up{job="edmstream"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: edmstream is down

      - alert: EdmstreamSourceDown
        expr: edmstream_source_connected == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "edmstream cannot receive from {{ $labels.source }}"

      - alert: EdmstreamSinkBehind
        expr: edmstream_sink_lag_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} is over five minutes behind"

      - alert: EdmstreamOverloaded
        expr: edmstream_backlog_readings > 25000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: edmstream cannot keep up with its feeds

      - alert: EdmstreamRejecting
        expr: rate(edmstream_rejected_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "edmstream keeps refusing readings ({{ $labels.reason }})"
