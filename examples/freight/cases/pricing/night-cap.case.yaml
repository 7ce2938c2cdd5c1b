scenario: pricing
suite: pricing
severity: p0
description: 30% of 100 is over the night premium's cap of 25.
event:
  decided_at: "2027-03-01T23:15:00+08:00"
  order: {id: A1, type: standard, account: personal, base_fee: 100, weight_kg: 300, volume_m3: 1, has_large_item: false}
  location: {type: urban_village}
  driver: {id: d7, level: gold}
stubs:
  - {name: get_driver, match: {id: d7}, reply: {level: gold}}
expect:
  choice: {fee: 125}
  path: [get_driver]
