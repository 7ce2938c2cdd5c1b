scenario: pricing
suite: pricing
severity: p1
description: A gold driver lowers the charge for a large item in an urban village.
event:
  decided_at: "2027-03-01T12:00:00+08:00"
  order: {id: A1, type: standard, account: personal, base_fee: 100, weight_kg: 300, volume_m3: 1, has_large_item: true}
  location: {type: urban_village}
  driver: {id: d7, level: gold}
stubs:
  - {name: get_driver, match: {id: d7}, reply: {level: gold}}
expect:
  choice: {fee: 130.01}
  path: [get_driver]
