global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [rules.yml]  # mounted from deploy/prometheus
alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]
scrape_configs:
  - job_name: shadowlane
    authorization: {credentials_file: /run/secrets/viewer_token}
    static_configs: [{targets: ["monitor:8400", "sink:8400", "api:8400"]}]
    # The name has one address for each running mirror.
    dns_sd_configs: [{names: [mirror], type: A, port: 8400, refresh_interval: 10s}]
