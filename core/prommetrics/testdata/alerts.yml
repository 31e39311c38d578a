# Cases for the alerts in docs/metrics.md, which the test saves as rules.yml.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sluice_store_errors_total{limiter="down"}', values: 0+60x30}
      - {series: 'sluice_store_errors_total{limiter="abused"}', values: 0+0x30}
      - {series: 'sluice_decisions_total{limiter="abused",limit="",outcome="error"}', values: 0+600x30}
      - {series: 'sluice_decisions_total{limiter="abused",limit="1m",outcome="refused"}', values: 0+50x30}
      - {series: 'sluice_store_duration_seconds_count{limiter="abused"}', values: 0+1000x30}
      - {series: 'sluice_decisions_total{limiter="tight",limit="1m",outcome="refused"}', values: 0+200x30}
      - {series: 'sluice_store_duration_seconds_count{limiter="tight"}', values: 0+1000x30}
      - {series: 'sluice_store_evictions_total{store="full"}', values: 0+5x30}
      - {series: 'sluice_store_evictions_total{store="roomy"}', values: 7+0x30}
      - {series: 'sluice_gate_shed_total{gate="overloaded"}', values: 0+50x30}
      - {series: 'sluice_gate_admitted_total{gate="overloaded"}', values: 0+1000x30}
      - {series: 'sluice_gate_shed_total{gate="stuck"}', values: 0+50x30}
      - {series: 'sluice_gate_admitted_total{gate="stuck"}', values: 9+0x30}
      - {series: 'sluice_gate_shed_total{gate="busy"}', values: 0+5x30}
      - {series: 'sluice_gate_admitted_total{gate="busy"}', values: 0+1000x30}
      - {series: 'sluice_dropped_units_total{limiter="flooded"}', values: 0+5x30}
      - {series: 'sluice_dropped_units_total{limiter="recovered"}', values: 7+0x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: SluiceDroppingUse, exp_alerts: [{exp_labels: {limiter: flooded}}]}
      - {eval_time: 25m, alertname: SluiceShedding, exp_alerts: [{exp_labels: {gate: overloaded}}, {exp_labels: {gate: stuck}}]}
      - {eval_time: 25m, alertname: SluiceStoreDown, exp_alerts: [{exp_labels: {limiter: down}}]}
      - {eval_time: 25m, alertname: SluiceRefusingMuch, exp_alerts: [{exp_labels: {limiter: tight}}]}
      - {eval_time: 25m, alertname: SluiceEvicting, exp_alerts: [{exp_labels: {store: full}}]}
