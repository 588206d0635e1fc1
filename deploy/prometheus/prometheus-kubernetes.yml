# For a Prometheus in the cluster.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: reticent
    authorization:
      credentials_file: reticent.key  # from: reticent keys create prometheus --right monitor
    # This name gives the address of every replica, ready or not.
    dns_sd_configs:
      - names: [reticent-replicas.reticent.svc.cluster.local]
        type: A
        port: 8000
