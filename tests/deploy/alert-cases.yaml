# For `promtool test rules`. Each case has series that must fire, and like ones that must not.
rule_files: [../../helm/pact-proxy/monitoring/alerts.yaml]
tests:
  - name: a skip counts only when it is frequent, and not by design
    interval: 1m
    input_series:
      - {series: 'pact_requests_total{policy="balanced"}', values: 0+100x40}
      - {series: 'pact_skipped_total{policy="balanced", reason="unknown-grammar"}', values: 0+25x40}
      - {series: 'pact_skipped_total{policy="balanced", reason="over-window"}', values: 0+5x40}
      - {series: 'pact_skipped_total{policy="balanced", reason="plain-chat"}', values: 0+50x40}
    alert_rule_test:
      - {alertname: PactCompactionSkipped, eval_time: 10m}
      - alertname: PactCompactionSkipped
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, policy: balanced, reason: unknown-grammar}
            exp_annotations: {summary: "25% of balanced requests skip a step: unknown-grammar."}

  - name: a loss counts with or without blocks, from a dollar up
    interval: 1m
    input_series:
      - {series: 'pact_cost_dollars_total{policy="max"}', values: 0+10x60}
      - {series: 'pact_estimated_baseline_dollars_total{policy="max"}', values: 0+9x60}
      - {series: 'pact_cost_dollars_total{policy="pact"}', values: 0+10x60}
      - {series: 'pact_estimated_baseline_dollars_total{policy="pact"}', values: 0+11x60}
      - {series: 'pact_estimated_summary_dollars_total{policy="pact"}', values: 0+3x60}
      - {series: 'pact_cost_dollars_total{policy="balanced"}', values: 0+10x60}
      - {series: 'pact_estimated_baseline_dollars_total{policy="balanced"}', values: 0+14x60}
      - {series: 'pact_cost_dollars_total{policy="rare"}', values: 0+0.01x60}
      - {series: 'pact_estimated_baseline_dollars_total{policy="rare"}', values: 0+0.001x60}
      - {series: 'pact_cost_dollars_total{policy="eager"}', values: 0+10x60}
      - {series: 'pact_estimated_baseline_dollars_total{policy="eager"}', values: 0+12x60}
      - {series: 'pact_estimated_reread_dollars_total{policy="eager"}', values: 0+5x60}
    alert_rule_test:
      - alertname: PactNegativeSavings
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, policy: max}
            exp_annotations: {summary: max loses an estimated 10% of its bill.}
          - exp_labels: {severity: warning, policy: pact}
            exp_annotations: {summary: pact loses an estimated 20% of its bill.}
          - exp_labels: {severity: warning, policy: eager}
            exp_annotations: {summary: eager loses an estimated 30% of its bill.}

  - name: re-reads count when they double or are many, and not when steady, low or few
    interval: 1m
    input_series:
      - {series: 'pact_requests_total{policy="doubled"}', values: 0+100x240}
      - {series: 'pact_rereads_total{policy="doubled"}', values: 0+1x150 155+5x89}
      - {series: 'pact_requests_total{policy="many"}', values: 0+100x240}
      - {series: 'pact_rereads_total{policy="many"}', values: 0+15x240}
      - {series: 'pact_requests_total{policy="new"}', values: _x200 0+100x40}
      - {series: 'pact_rereads_total{policy="new"}', values: _x200 0+25x40}
      - {series: 'pact_requests_total{policy="steady"}', values: 0+100x240}
      - {series: 'pact_rereads_total{policy="steady"}', values: 0+7x240}
      - {series: 'pact_requests_total{policy="low"}', values: 0+100x240}
      - {series: 'pact_rereads_total{policy="low"}', values: 0x150 2+2x89}
      - {series: 'pact_requests_total{policy="few"}', values: 0+0.2x240}
      - {series: 'pact_rereads_total{policy="few"}', values: 0+0.1x240}
    alert_rule_test:
      - alertname: PactRereadsRising
        eval_time: 230m
        exp_alerts:
          - exp_labels: {severity: warning, policy: doubled}
            exp_annotations: {summary: "Under doubled, re-reads of folded output are at 5% of requests."}
          - exp_labels: {severity: warning, policy: many}
            exp_annotations: {summary: "Under many, re-reads of folded output are at 15% of requests."}
          - exp_labels: {severity: warning, policy: new}
            exp_annotations: {summary: "Under new, re-reads of folded output are at 25% of requests."}

  - name: 400s count by policy, and other statuses do not
    interval: 1m
    input_series:
      - {series: 'pact_requests_total{policy="max"}', values: 0+100x20}
      - {series: 'pact_upstream_errors_total{policy="max", status="400"}', values: 0+10x20}
      - {series: 'pact_requests_total{policy="off"}', values: 0+100x20}
      - {series: 'pact_upstream_errors_total{policy="off", status="400"}', values: 0+1x20}
      - {series: 'pact_upstream_errors_total{policy="off", status="429"}', values: 0+50x20}
    alert_rule_test:
      - alertname: PactUpstream400s
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, policy: max}
            exp_annotations: {summary: 10% of max requests get a 400.}

  - name: a single internal error fires, the first included, and then clears
    interval: 1m
    input_series:
      - {series: 'pact_skipped_total{job="a", reason="internal-error"}', values: _x20 1x40}
      - {series: 'pact_hook_faults_total{job="b", step="reply"}', values: 1x20 2x40}
      - {series: 'pact_hook_faults_total{job="c", step="reply"}', values: 1x60}
    alert_rule_test:
      - alertname: PactInternalErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: &internal
              summary: The hook has internal errors. Requests go through; the log says where it failed.
          - exp_labels: {severity: warning, job: b}
            exp_annotations: *internal
      - {alertname: PactInternalErrors, eval_time: 50m}

  - name: an outage fires before keys expire, and a blip does not
    interval: 1m
    input_series:
      - {series: 'pact_store_faults_total{job="down", kind="down"}', values: 0+120x10}
      - {series: 'pact_store_faults_total{job="blip", kind="down"}', values: 0 0 0 9x7}
      - {series: 'pact_store_faults_total{job="full", kind="refused"}', values: 0 0 0 9x7}
    alert_rule_test:
      - alertname: PactStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: down}
            exp_annotations:
              summary: The store is down. Issued keys stop working 15 minutes after it went.
      - alertname: PactStoreFaults
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: full, kind: refused}
            exp_annotations:
              summary: The store has faults of the kind refused, so history may be lost.
