# The simulator's two agents, under the freight contracts.
scenarios:
  dispatch:
    fields: &fields {id: order.id, time: decided_at, city: city, segment: order.type, production: dispatch.pool}
    timezone: Asia/Shanghai
    agent: {python: "shadowlane.simulation.candidate:decide", version: "2.3"}
    options: [pool_A, pool_B, pool_C]
    contracts: [../../contracts/dispatch, ../../contracts/states]
    state: {driver: {field: driver.status, id: driver.id}}
  pricing:
    fields: {<<: *fields, production: dispatch}
    timezone: Asia/Shanghai
    agent: {python: "pricing:quote", version: "1.0"}
    compare: {only: [fee]}
    contracts: [../../contracts/pricing]
