rule_files: [rules.yml]
tests:
  - name: a spike in one city fires for that city, and a thin city does not
    interval: 1m
    input_series:
      - {series: 'shadowlane_compared_total{scenario="d",city="a",instance="1"}', values: 0+50x20}
      - {series: 'shadowlane_compared_total{scenario="d",city="a",instance="2"}', values: 0+50x20}
      - {series: 'shadowlane_diverged_total{scenario="d",city="a",instance="1"}', values: 0+1x10 50+40x9}
      - {series: 'shadowlane_compared_total{scenario="d",city="thin"}', values: 0+2x20}
      - {series: 'shadowlane_diverged_total{scenario="d",city="thin"}', values: 0+2x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: ShadowlaneDivergenceSpike, exp_alerts: []}
      - eval_time: 15m
        alertname: ShadowlaneDivergenceSpike
        exp_alerts:
          - exp_labels: {scenario: d, city: a, severity: critical, action: lower, mode: weak}
            exp_annotations: {summary: "d: over 20% of decisions diverge in a"}

  - name: a spike names the version that has it
    interval: 1m
    input_series:
      - {series: 'shadowlane_compared_total{scenario="d",city="a",agent_version="1"}', values: 0+100x10}
      - {series: 'shadowlane_diverged_total{scenario="d",city="a",agent_version="1"}', values: 0+1x10}
      - {series: 'shadowlane_compared_total{scenario="d",city="a",agent_version="2"}', values: 0+50x10}
      - {series: 'shadowlane_diverged_total{scenario="d",city="a",agent_version="2"}', values: 0+50x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: ShadowlaneDivergenceSpike
        exp_alerts:
          - exp_labels: {scenario: d, city: a, agent_version: "2", severity: critical, action: lower, mode: weak}
            exp_annotations: {summary: "d: over 20% of decisions diverge in a"}

  - name: the monitor's alerts keep their severity
    interval: 1m
    input_series:
      - {series: 'shadowlane_alerts_open{scenario="d",signal="entropy",severity="warning"}', values: _ _ 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: ShadowlaneIncident, exp_alerts: []}
      - eval_time: 3m
        alertname: ShadowlaneIncident
        exp_alerts:
          - exp_labels: {scenario: d, signal: entropy, severity: warning}
            exp_annotations: {summary: "d: entropy is high in every city"}

  - name: the service's own troubles fire once they last
    interval: 1m
    input_series:
      - {series: 'shadowlane_leased{scenario="d"}', values: 1+0x10 0+0x15}
      - {series: 'up{job="shadowlane",instance="x"}', values: 1+0x10 0+0x15}
      - {series: 'shadowlane_events_total{scenario="d"}', values: 0+600x26}
      - {series: 'shadowlane_lag_events{scenario="d"}', values: 500+0x10 700+0x15}
      - {series: 'shadowlane_dead_letters_total{scenario="d"}', values: 0+5x10 100+50x15}
      - {series: 'shadowlane_mode_warnings{scenario="d"}', values: 0+0x14 1+0x11}
    promql_expr_test:
      - {eval_time: 12m, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 20m
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples:
          - {labels: '{alertname="ShadowlaneLeaseLapsed"}', value: 1}
          - {labels: '{alertname="ShadowlaneDown"}', value: 1}
          - {labels: '{alertname="ShadowlaneModeWarning"}', value: 1}
          - {labels: '{alertname="ShadowlaneLagging"}', value: 1}
          - {labels: '{alertname="ShadowlaneDeadLetters"}', value: 1}

  - name: a loss is heard of even when it came before the first scrape, and shedding and strays once they last
    interval: 1m
    input_series:
      - {series: 'shadowlane_lost_offsets_total{scenario="d"}', values: _x10 250+0x90}
      - {series: 'shadowlane_lost_offsets_total{scenario="whole"}', values: 0+0x100}
      - {series: 'shadowlane_lost_messages_total{role="sink"}', values: _x10 3+0x90}
      - {series: 'shadowlane_events_total{scenario="d",fate="evaluated"}', values: 0+600x100}
      - {series: 'shadowlane_events_total{scenario="d",fate="shed"}', values: 0+0x10 60+60x89}
      - {series: 'shadowlane_events_total{scenario="d",fate="orphan"}', values: 0+6x100}
      - {series: 'shadowlane_undecided_total{scenario="d"}', values: 0+6x10 120+60x89}
      - {series: 'shadowlane_decisions_total{scenario="d",route="executed"}', values: 0+600x100}
      - {series: 'shadowlane_decisions_total{scenario="d",route="withheld"}', values: 0+1x10 30+20x89}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 45m
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples:
          - {labels: '{alertname="ShadowlaneOffsetsLost"}', value: 1}
          - {labels: '{alertname="ShadowlaneMessagesLost"}', value: 1}
          - {labels: '{alertname="ShadowlaneShedding"}', value: 1}
          - {labels: '{alertname="ShadowlaneUnmatched"}', value: 1}
          - {labels: '{alertname="ShadowlaneWithholding"}', value: 1}
      - {eval_time: 80m, expr: 'count(ALERTS{alertname="ShadowlaneOffsetsLost"})', exp_samples: []}
