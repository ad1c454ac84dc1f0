apiVersion: 1
providers:
  - name: Peerloom
    type: file
    options:
      path: /etc/grafana/dashboards
