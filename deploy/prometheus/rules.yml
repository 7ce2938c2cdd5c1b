# Alerts with the label action="lower" go to Shadowlane's webhook; see alertmanager.yml.
groups:
  - name: shadowlane
    rules:
      - alert: ShadowlaneIncident
        expr: max by (scenario, city, signal, severity) (shadowlane_alerts_open) > 0
        annotations:
          summary: "{{ $labels.scenario }}: {{ $labels.signal }} is high in {{ or $labels.city \"every city\" }}"

      # A second line of defence, from the mirrors' own counters, that needs no closed window and no baseline.
      - alert: ShadowlaneDivergenceSpike
        expr: |
          sum by (scenario, city, agent_version) (increase(shadowlane_diverged_total{city!="(other)"}[5m]))
            / (sum by (scenario, city, agent_version) (increase(shadowlane_compared_total[5m])) >= 100) > 0.2
        labels: {severity: critical, action: lower, mode: weak}
        annotations:
          summary: "{{ $labels.scenario }}: over 20% of decisions diverge in {{ or $labels.city \"every city\" }}"

      - alert: ShadowlaneModeWarning
        expr: max by (scenario) (shadowlane_mode_warnings) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: a mode needs an operator's attention; `shadowlane mode` says why"

      - alert: ShadowlaneWithholding
        expr: |
          sum by (scenario) (rate(shadowlane_decisions_total{route="withheld"}[5m]))
            / sum by (scenario) (rate(shadowlane_decisions_total{route=~"executed|withheld"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: over 1% of the agent's choices are withheld by its budget"

      - alert: ShadowlaneLeaseLapsed
        expr: min by (scenario) (shadowlane_leased) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: the monitor is silent or behind, so production decides"

      - alert: ShadowlaneLagging
        expr: sum by (scenario) (shadowlane_lag_events) > 60 * sum by (scenario) (rate(shadowlane_events_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: the mirror is over a minute behind"

      - alert: ShadowlaneDeadLetters
        expr: |
          sum by (scenario) (rate(shadowlane_dead_letters_total[5m]))
            / sum by (scenario) (rate(shadowlane_events_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: over 1% of events are rejected"

      - alert: ShadowlaneContractsRefused
        expr: max by (scenario) (shadowlane_contracts_refused) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: the contract files are broken, so the old ones still apply"

      - alert: ShadowlaneUndelivered
        expr: sum by (scenario, webhook) (increase(shadowlane_undelivered_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scenario }}: events for the {{ $labels.webhook }} webhook were given up"

      - alert: ShadowlaneOffsetsLost
        # The second half catches a loss that a new process finds before its first scrape.
        expr: |
          sum by (scenario) (
            increase(shadowlane_lost_offsets_total[1h]) > 0
              or (shadowlane_lost_offsets_total > 0 unless shadowlane_lost_offsets_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scenario }}: retention removed events before they were read"

      - alert: ShadowlaneMessagesLost
        expr: |
          sum by (role) (
            increase(shadowlane_lost_messages_total[1h]) > 0
              or (shadowlane_lost_messages_total > 0 unless shadowlane_lost_messages_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "Kafka removed messages of ours before the {{ $labels.role }} read them"

      - alert: ShadowlaneShedding
        expr: sum by (scenario) (rate(shadowlane_events_total{fate="shed"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: the agent cannot keep up, and old events are being skipped"

      - alert: ShadowlaneUnmatched
        expr: |
          (sum by (scenario) (rate(shadowlane_undecided_total[15m]))
            + sum by (scenario) (rate(shadowlane_events_total{fate="orphan"}[15m])))
            / sum by (scenario) (rate(shadowlane_events_total{fate=~"evaluated|orphan"}[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scenario }}: over 5% of orders and production's decisions have no partner"

      - alert: ShadowlaneDown
        expr: up{job="shadowlane"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
