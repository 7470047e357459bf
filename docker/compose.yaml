# The gate with Prometheus. docs/install.md says what to prepare.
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

secrets:
  admin-token:
    file: secrets/admin-token

volumes:
  state:
  metrics:
