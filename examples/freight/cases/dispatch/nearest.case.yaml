scenario: dispatch
suite: dispatch
severity: p1
description: With nothing against them, the nearest pool goes, and the agent is sure.
event:
  decided_at: "2027-03-01T09:00:00+08:00"
  order: {id: A2, type: standard, account: personal, weight_kg: 80, has_large_item: false, distance_km: 8, revision: 1}
  location: {road_closed: false}
  weather: clear
  congestion: 0.5
  driver: {id: d7, status: idle, orders_today: 3, gps_accuracy_m: 5}
  pools:
    pool_A: {load: 0.9, eta_min: 19}
    pool_B: {load: 0.9, eta_min: 19}
    pool_C: {load: 0.1, eta_min: 3}
  flags: {ranker: r41}
expect:
  assert: ['decision == "pool_C"', entropy < 0.3]
