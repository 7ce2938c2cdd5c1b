pool:
  states: [open, full, suspended]
  initial: open
  transitions:
    - {from: open, to: full, condition: "pool.load >= 1"}
    - {from: full, to: open, condition: "pool.load < 0.9"}
    - {from: any, to: suspended, condition: 'weather == "storm"'}
    - {from: suspended, to: open, condition: 'weather != "storm"'}
  forbidden:
    - {state: [full, suspended], event: book}
