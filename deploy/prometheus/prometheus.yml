global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [rules.yml]
alerting:
  alertmanagers:
    - static_configs: [{targets: ["127.0.0.1:9093"]}]
scrape_configs:
  - job_name: shadowlane
    # With api.tokens, add:  authorization: {credentials_file: viewer.token}
    static_configs: [{targets: ["127.0.0.1:8400"]}]  # one target for each process
