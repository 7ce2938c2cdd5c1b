# Which decisions get an audit: the whole event, the answer and the diff. Rates never come from this sample.
# To change it, copy the file, raise the version, and name the copy under a scenario's `sampling`.
version: 1

# High entropy, a divergence, an agent error, or a breach or violation by the agent. All are kept.
anomalous:
  entropy_above: 0.7

# The agent hesitated but agreed.
borderline:
  entropy_from: 0.5
  keep: 10%
  important_segments: [government]
  # important: 'order.base_fee > 500'   # a condition on the event may also make it important
  keep_important: 100%

routine:
  keep: 1%
