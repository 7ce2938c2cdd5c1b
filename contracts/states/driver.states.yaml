driver:
  states: [idle, accepting, on_trip, cancelled_order, offline]
  initial: offline
  transitions:
    - {from: [offline, accepting, on_trip, cancelled_order], to: idle}
    - {from: idle, to: accepting, condition: "driver.orders_today < 12"}
    - {from: accepting, to: on_trip}
    - {from: any, to: cancelled_order, condition: 'reason IN ["driver_refused", "system_error"]'}
    - {from: [idle, on_trip], to: offline}
  forbidden:
    - {state: [cancelled_order, offline], event: push_notification}
