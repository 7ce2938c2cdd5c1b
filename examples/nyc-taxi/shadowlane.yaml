# Shadows New York's taxi meters with the published tariff, on yellow or green trip files.
store: ./data

scenarios:
  surcharge:
    fields:                            # of a list, the first column that has a value is used
      time: [tpep_pickup_datetime, lpep_pickup_datetime, pickup_datetime]
      segment: [RatecodeID, RateCodeID, ratecodeid, rate_code_id]
      production: extra                # what the meter charged
      # Trips have no id, so each is known by its position in its file.
    timezone: America/New_York         # the files hold wall-clock times
    dates: month-first                 # the open-data portal writes 12/01/2023 01:27:37 PM
    agent: {python: "tariff:decide", version: "1"}
    hide: [total_amount, tip_amount]   # the total includes `extra`, and many tips are a share of the total
    contracts: [contracts]             # the same tariff as rules, which hold the meter to it too
