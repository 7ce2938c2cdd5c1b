# Put your own ClickHouse, Kafka and scenarios here. The database must exist.
store: "http://shadowlane:${CLICKHOUSE_PASSWORD}@clickhouse:8123/shadowlane"
kafka: {brokers: "kafka:9092"}
journal: /var/lib/shadowlane/journal
api:
  tokens:
    viewer: ${SHADOWLANE_VIEWER_TOKEN}
    caller: ${SHADOWLANE_CALLER_TOKEN}
    operator: ${SHADOWLANE_OPERATOR_TOKEN}
scenarios:
  dispatch:
    topic: orders
    fields:
      id: order.id
      event_id: meta.uuid
      time: decided_at
      city: city
      segment: order.type
      production: dispatch.pool
    timezone: Asia/Shanghai
    # The simulator's agent. Yours may be {url: "http://my-agent:9000/decide"}.
    agent: {python: "shadowlane.simulation.candidate:decide", version: "2.3"}
    options: [pool_A, pool_B, pool_C]
