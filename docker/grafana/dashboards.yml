apiVersion: 1

providers:
  - name: offergate
    options:
      path: /etc/grafana/dashboards
