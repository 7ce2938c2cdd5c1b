order:
  states: [created, dispatched, accepted, picked_up, delivered, cancelled]
  initial: created
  transitions:
    - {from: created, to: dispatched}
    - {from: dispatched, to: dispatched, condition: "order.revision > 1"}   # the address changed
    - {from: dispatched, to: accepted}
    - {from: accepted, to: picked_up}
    - {from: picked_up, to: delivered}
    - {from: [created, dispatched, accepted], to: cancelled}
  forbidden:
    - {state: [delivered, cancelled], event: [reprice, reassign]}
