rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - name: a sound server, with callers who send bad files
    interval: 1m
    input_series:
      - {series: 'router_bls_routes_info{revision="a", worker="1"}', values: 1+0x30}
      - {series: 'router_bls_routes_info{revision="a", worker="2"}', values: 1+0x30}
      - {series: router_bls_routes_broken, values: 0+0x30}
      - {series: router_bls_breaker_state, values: 0+0x30}
      - {series: 'router_bls_requests_total{status="ok"}', values: 0+60x30}
      - {series: 'router_bls_requests_total{status="bad_input"}', values: 0+60x30}
      - {series: 'router_bls_call_seconds_bucket{role="serve", le="1"}', values: 0+60x30}
      - {series: 'router_bls_call_seconds_bucket{role="serve", le="+Inf"}', values: 0+60x30}
      - {series: nv_inference_queue_duration_us, values: 0+60000000x30}
      - {series: 'router_bls_shadow_rows_total{outcome="agreed"}', values: 0+60x30}
      - {series: 'router_bls_shadow_rows_total{outcome="differed"}', values: 0+1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: no server
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RouterGone"}', value: 1}]

  - name: every other fault
    interval: 1m
    input_series:
      - {series: 'router_bls_routes_info{revision="a", worker="1"}', values: 1+0x30}
      - {series: 'router_bls_routes_info{revision="b", worker="2"}', values: 1+0x30}
      - {series: router_bls_routes_broken, values: 1+0x30}
      - {series: router_bls_breaker_state, values: 2+0x30}
      - {series: 'router_bls_requests_total{status="ok"}', values: 0+60x30}
      - {series: 'router_bls_requests_total{status="timeout"}', values: 0+6x30}
      - {series: 'router_bls_call_seconds_bucket{role="serve", le="10"}', values: 0+0x30}
      - {series: 'router_bls_call_seconds_bucket{role="serve", le="30"}', values: 0+60x30}
      - {series: 'router_bls_call_seconds_bucket{role="serve", le="+Inf"}', values: 0+60x30}
      - {series: nv_inference_queue_duration_us, values: 0+1200000000x30}
      - {series: 'router_bls_shadow_rows_total{outcome="agreed"}', values: 0+60x30}
      - {series: 'router_bls_shadow_rows_total{outcome="differed"}', values: 0+20x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RouteFailing"}', value: 1}
          - {labels: '{alertname="BreakerOpen"}', value: 1}
          - {labels: '{alertname="ModelSlow"}', value: 1}
          - {labels: '{alertname="QueuesLong"}', value: 1}
          - {labels: '{alertname="RoutesRefused"}', value: 1}
          - {labels: '{alertname="RoutesDiffer"}', value: 1}
          - {labels: '{alertname="ShadowDisagrees"}', value: 1}
