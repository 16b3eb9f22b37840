# A coordinator, workers and Prometheus on one host. docs/deploy.md lists the settings.

x-muster: &muster
  image: ${MUSTER_IMAGE:-muster}:cpu
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE: ${MUSTER_BASE_IMAGE:-debian:12-slim}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *muster
    command:
      - muster-coordinator
      - --listen=0.0.0.0:7470
      - --metrics-listen=0.0.0.0:7471
      - --state-dir=/var/lib/muster
      - --token-file=/run/muster/secrets/token
      - --make-token
      - --targets-file=/run/muster/targets/workers.json
    ports: ["${MUSTER_HEAD:-127.0.0.1}:${MUSTER_PORT:-7470}:7470"]
    volumes:
      - state:/var/lib/muster
      - secrets:/run/muster/secrets
      - targets:/run/muster/targets
    healthcheck:
      test: [CMD, muster, workers, --token-file=/run/muster/secrets/token]
      interval: 10s
      start_period: 30s

  worker:
    <<: *muster
    # The coordinator tells Prometheus each worker's port.
    command: [start-worker, --cache-dir=/var/cache/muster, "--metrics-listen=0.0.0.0:0"]
    environment:
      MUSTER_ADDRESS: coordinator:7470
      MUSTER_TOKEN_FILE: /run/muster/secrets/token
      MUSTER_THREADS: ${MUSTER_THREADS:-}
    volumes:
      - cache:/var/cache/muster
      - secrets:/run/muster/secrets:ro
    stop_grace_period: 40s # For a last checkpoint.
    healthcheck:
      test: [CMD-SHELL, 'muster workers | grep -q "^$$(uname -n)-"']
      interval: 10s
      start_period: 60s

  prometheus:
    image: ${MUSTER_PROMETHEUS_IMAGE:-prom/prometheus:v2.53.4}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    restart: unless-stopped
    ports: ["127.0.0.1:${MUSTER_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus
      - targets:/run/muster/targets:ro
    # The coordinator's image must be the first to mount `targets`, to own it.
    depends_on: [coordinator]
    healthcheck:
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]
      interval: 10s
      start_period: 30s

volumes:
  cache:
  metrics:
  secrets:
  state:
  targets:
