global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts take all targets of one job for the gates of one cluster.
  - job_name: offergate
    authorization:
      credentials_file: /run/secrets/admin-token
    static_configs:
      - targets: ["gate:5056"]
