route:
  receiver: pager
  # Not by stream: when a whole plant shifts, or falls silent, one notification lists every stream.
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="info"]
      receiver: nobody

inhibit_rules:
  - source_matchers: [alertname="EdmstreamSourceDown"]
    target_matchers: [alertname="EdmstreamSilentFeed"]
    equal: [instance]
  - source_matchers: [alertname="EdmstreamRegimeShift"]
    target_matchers: [alertname="EdmstreamSkillCollapse"]
    equal: [instance, stream]

receivers:
  - name: nobody
  - name: pager
    webhook_configs:
      # Put your own receiver here.
      - url: http://host.docker.internal:8080/alerts
