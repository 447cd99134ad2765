apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router-bls
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: router-bls}}
