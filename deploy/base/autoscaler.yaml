apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: router-bls
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: router-bls}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Seconds spent in Triton's queues, each second. See ../prometheus/adapter.yaml.
    - type: Pods
      pods:
        metric: {name: router_bls_queue_time}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleUp:
      policies: [{type: Percent, value: 100, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
