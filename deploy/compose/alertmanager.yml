route:
  receiver: people
  group_by: [alertname, scenario, city]
  routes:
    - {matchers: ['action="lower"'], receiver: shadowlane, group_wait: 0s, continue: true}
    - {receiver: people}
receivers:
  - name: people  # add your pager here
  - name: shadowlane
    webhook_configs:
      - url: http://api:8400/v1/alertmanager
        send_resolved: false
        http_config: {authorization: {credentials_file: /run/secrets/caller_token}}
