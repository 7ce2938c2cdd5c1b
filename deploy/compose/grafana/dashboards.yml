apiVersion: 1
providers:
  - {name: shadowlane, type: file, options: {path: /etc/grafana/dashboards}}
