scenario: pricing
suite: pricing
severity: p2
description: The tool fails once.
event:
  decided_at: "2027-03-01T12:00:00+08:00"
  order: {id: A1, type: standard, account: personal, base_fee: 40, weight_kg: 300, volume_m3: 1, has_large_item: false}
  location: {type: urban_village}
  driver: {id: d7, level: gold}
stubs:
  - {name: get_driver, match: {id: d7}, reply: {level: gold}, first: [{status: 503}]}
expect:
  choice: {fee: 40}
  path: [get_driver]
