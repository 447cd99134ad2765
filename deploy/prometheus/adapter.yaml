# Values for the prometheus-adapter chart, which give the autoscaler its metric. Queue time for
# each second is the number of requests that wait, so it grows with load and falls with replicas.
rules:
  custom:
    - seriesQuery: nv_inference_queue_duration_us{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: ".*", as: router_bls_queue_time}
      metricsQuery: sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[2m])) / 1e6
