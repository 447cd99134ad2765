groups:
  - name: router-bls
    rules:
      - alert: RouterGone
        expr: absent(router_bls_routes_info)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica reports a router.

      - alert: RouteFailing
        expr: |
          sum by (namespace, router, route) (rate(router_bls_requests_total{status!~"ok|partial|bad_input"}[5m]))
            / sum by (namespace, router, route) (rate(router_bls_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests for {{ $labels.route }} fail."

      - alert: BreakerOpen
        expr: max by (namespace, router, model, version) (router_bls_breaker_state) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }}:{{ $labels.version }} is failing, and gets no traffic."

      - alert: ModelSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, router, model, version, le) (
            rate(router_bls_call_seconds_bucket{role="serve"}[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of {{ $labels.model }}:{{ $labels.version }} is over 10 seconds."

      - alert: QueuesLong
        expr: sum by (namespace, instance) (rate(nv_inference_queue_duration_us[5m])) / 1e6 > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over ten requests at a time wait on {{ $labels.instance }}: add replicas."

      - alert: RoutesRefused
        expr: max by (namespace, router) (router_bls_routes_broken) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The routes of {{ $labels.router }} are refused, so no new replica can start."

      - alert: RoutesDiffer
        expr: count by (namespace, router) (group by (namespace, router, revision) (router_bls_routes_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas of {{ $labels.router }} serve different revisions."

      - alert: ShadowDisagrees
        expr: |
          sum by (namespace, router, candidate) (rate(router_bls_shadow_rows_total{outcome="differed"}[15m]))
            / sum by (namespace, router, candidate) (rate(router_bls_shadow_rows_total{outcome=~"agreed|differed"}[15m])) > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.candidate }} differs on {{ $value | humanizePercentage }} of rows."
