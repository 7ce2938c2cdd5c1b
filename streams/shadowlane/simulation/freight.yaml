# Shadows the simulated freight traffic that `shadowlane simulate` writes.
store: ./data                     # a folder, so ClickHouse is embedded

scenarios:
  dispatch:
    topic: orders                 # read by `shadowlane run` once the file has a `kafka:` section
    start: earliest
    fields: &fields               # dotted paths into the event
      id: order.id                # comes again when the address changes
      event_id: meta.uuid
      time: decided_at
      city: city
      segment: order.type
      production: dispatch.pool   # production's decision; the agent never sees it
    timezone: Asia/Shanghai
    agent:
      python: "shadowlane.simulation.candidate:decide"   # or your own module:function, beside this file
      version: "2.3"
    hide: [dispatch.fee]          # the rest of what production decided
    mask: &private [customer.phone]   # the agent sees it, and nothing that we write does
    options: [pool_A, pool_B, pool_C]
    contracts: [contracts/dispatch, contracts/states]
    state:
      driver: {field: driver.status, id: driver.id}      # or a service's `url`, or a `topic`
    rollout:
      auto_promote: true          # without it, promotion takes an operator

  pricing:
    topic: orders
    start: earliest
    fields: {<<: *fields, production: dispatch}
    timezone: Asia/Shanghai
    agent: {python: "shadowlane.simulation.candidate:quote", version: "0.9", sample: 25%}
    mask: *private
    compare: {only: [fee]}
    contracts: [contracts/pricing]
