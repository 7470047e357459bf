# The gate with Prometheus and Grafana. docs/install.md says what to prepare.
name: offergate

services:
  gate:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    ports:
      - "5055:5055"
      - "127.0.0.1:5056:5056"
    environment:
      # For commands run with `docker compose exec`.
      OFFERGATE_TOKEN_FILE: /run/secrets/admin-token
    secrets: [admin-token]
    volumes:
      # A folder, because a mounted file misses the saves of an editor that renames.
      - ./gate:/etc/offergate:ro
      - state:/var/lib/offergate
    ulimits:
      nofile: 65536
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:9090:9090"
    secrets: [admin-token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../config/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      # Whoever reaches the port may look, as with Prometheus, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/offergate.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/offergate.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/offergate.yml:ro
      - ../config/grafana.json:/etc/grafana/dashboards/offergate.json:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

secrets:
  admin-token:
    file: secrets/admin-token

volumes:
  state:
  metrics:
