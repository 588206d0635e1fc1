# For a Prometheus on the host that runs Docker Compose or `reticent serve`.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts expect one job for each installation, with a name that starts with "reticent".
  - job_name: reticent
    authorization:
      credentials_file: reticent.key  # from: reticent keys create prometheus --right monitor
    static_configs:
      - targets: ["127.0.0.1:8000"]  # every replica, and not the proxy in front of them
