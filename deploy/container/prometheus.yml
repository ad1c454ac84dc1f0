# Prometheus within deploy/compose.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: peerloom
    static_configs:
      - targets: ["peerloom:8642"]
    authorization:
      credentials_file: /etc/peerloom/token/token
