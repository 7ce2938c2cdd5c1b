# The whole service on one machine, on simulated traffic. See docs/deployment.md.
name: shadowlane

x-shadowlane: &shadowlane
  # Each service gets a tag of its own, from the same cached layers.
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  environment:
    CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set a password for ClickHouse}
    SHADOWLANE_VIEWER_TOKEN: ${SHADOWLANE_VIEWER_TOKEN:?set a token of 16 characters or more}
    SHADOWLANE_CALLER_TOKEN: ${SHADOWLANE_CALLER_TOKEN:?set a token of 16 characters or more}
    SHADOWLANE_OPERATOR_TOKEN: ${SHADOWLANE_OPERATOR_TOKEN:?set a token of 16 characters or more}
  volumes:
    - ./shadowlane.yaml:/etc/shadowlane/shadowlane.yaml:ro
    - ../../contracts:/etc/shadowlane/contracts:ro
    - journal:/var/lib/shadowlane  # the local log; a container takes over what a dead one left
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped

x-role: &role
  <<: *shadowlane
  stop_grace_period: 35s  # a drain takes up to 25
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8400/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 15s
      timeout: 15s
      start_period: 1m
    restart: unless-stopped

  clickhouse:
    image: clickhouse/clickhouse-server:26.8
    environment:
      CLICKHOUSE_DB: shadowlane  # the image creates it; Shadowlane does not
      CLICKHOUSE_USER: shadowlane
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set a password for ClickHouse}
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: {soft: 262144, hard: 262144}
    healthcheck:
      # By name, because the server that creates the database answers on loopback first.
      test: [CMD, wget, -q, -O, /dev/null, "http://clickhouse:8123/ping"]
      interval: 10s
      timeout: 5s
      start_period: 1m
    restart: unless-stopped

  mirror:  # no published port, so that `--scale mirror=N` works
    <<: *role
    command: [run, --role, mirror, --listen, "0.0.0.0:8400"]

  monitor:
    <<: *role
    command: [run, --role, monitor, --listen, "0.0.0.0:8400"]

  sink:
    <<: *role
    command: [run, --role, sink, --listen, "0.0.0.0:8400"]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  api:
    <<: *role
    command: [run, --role, api, --listen, "0.0.0.0:8400"]
    ports: ["127.0.0.1:8400:8400"]

  simulator:
    <<: *shadowlane
    command: [simulate, --topic, orders, --start, now, --duration, 365d, --rate, "300"]
    depends_on:
      kafka: {condition: service_healthy}

  # Prometheus and Alertmanager cannot be read_only: Compose copies a secret from the environment into the container.
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    secrets: [viewer_token]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    secrets: [caller_token]
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set a password for the Grafana user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/shadowlane.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/shadowlane.yml:ro
      - ../grafana/shadowlane.json:/etc/grafana/dashboards/shadowlane.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 1m
    restart: unless-stopped

secrets:
  viewer_token: {environment: SHADOWLANE_VIEWER_TOKEN}
  caller_token: {environment: SHADOWLANE_CALLER_TOKEN}

volumes:
  kafka:
  clickhouse:
  journal:
  prometheus:
  alertmanager:
  grafana:
