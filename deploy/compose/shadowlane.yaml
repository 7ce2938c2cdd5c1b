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
    start: earliest
    fields:
      id: order.id
      event_id: meta.uuid
      time: decided_at
      city: city
      segment: order.type
      production: dispatch.pool
    timezone: Asia/Shanghai
    agent: {python: "shadowlane.simulation.candidate:decide", version: "2.3"}
    options: [pool_A, pool_B, pool_C]
    contracts: [contracts/dispatch, contracts/states]
    state: {driver: {field: driver.status, id: driver.id}}
