# docker compose -f deploy/compose.yaml up --build
name: edmstream

services:
  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  edmstream:
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 90s
    depends_on: [mosquitto]
    volumes:
      - ./edmstream.toml:/etc/edmstream/edmstream.toml:ro
      - edmstream:/data

  demo:
    build: *build
    command: [send, --demo, --loop, --rate, "20", --name, plant/demo, --to, "mqtt://mosquitto:1883/plant/demo"]
    init: true
    healthcheck:
      disable: true
    depends_on:
      edmstream:
        condition: service_healthy

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.27.0
    restart: unless-stopped
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    ports: ["127.0.0.1:9093:9093"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/edmstream.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/edmstream.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/edmstream.yml:ro
      - ./grafana/dashboard.json:/etc/dashboards/edmstream.json:ro

volumes:
  mosquitto:
  edmstream:
  prometheus:
  alertmanager:
