apiVersion: v1
kind: Service
metadata:
  name: router-bls
spec:
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# A session's state is in one pod, so its caller must stay there.
apiVersion: v1
kind: Service
metadata:
  name: router-bls-sessions
spec:
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# One name for all the pods' addresses, for `--metrics`.
apiVersion: v1
kind: Service
metadata:
  name: router-bls-replicas
spec:
  clusterIP: None
  ports:
    - {name: metrics, port: 8002, targetPort: metrics}
