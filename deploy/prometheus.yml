global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rule for a service that is down looks for this job's name.
  - job_name: edmstream
    static_configs:
      - targets: ["edmstream:9464"]
