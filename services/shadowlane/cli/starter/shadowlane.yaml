# This works as it is on the traffic that `shadowlane simulate` writes.
# For events of your own, change `fields`, `timezone`, `hide` and `options`, then run `shadowlane check FILE`.
store: ./data                        # a folder, for embedded ClickHouse; or a server's URL

# Without Kafka, `shadowlane run` takes events over HTTP. With it, give the scenario its `topic` too.
# kafka: {brokers: "127.0.0.1:9092"}

scenarios:
  dispatch:                          # a name for the decision that is shadowed
    # topic: orders                  # production's topic, which is only read
    # start: earliest                # without this, only events that arrive after the first start are read

    fields:                          # dotted paths into the event, or the names of columns
      time: decided_at
      production: dispatch.pool      # production's decision; the agent never sees it
      id: order.id                   # optional, as the next two are
      city: city                     # each city has its own baselines and mode
      segment: order.type
    timezone: Asia/Shanghai          # of times that have no offset, and of the working day
    hide: [dispatch.fee]             # whatever else would give production's decision away
    options: [pool_A, pool_B, pool_C]   # the legal choices; leave it out when the decision is a number or an object

    agent:
      python: "my_agent:decide"      # module:function, beside this file; or url: "http://127.0.0.1:9000/decide"
      version: "1"                   # change it when the agent changes, because a mode belongs to one version

    # The agent starts in observe mode, where nothing that it answers leaves.
    # The gates ask for a day of evidence for weak mode and a week for strong. A trial can ask for less.
    # Do so before the first `shadowlane run`: a change of `running` starts the evidence again.
    # rollout:
    #   gates: {weak: {running: 1h}, strong: {running: 1h, divergence: 2%}}
