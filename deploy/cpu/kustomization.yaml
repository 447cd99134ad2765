apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: router-bls}
      spec:
        template:
          spec:
            nodeSelector: {kubernetes.io/arch: amd64}
            containers:
              - name: server
                resources: # threads follow the CPU limit, and /dev/shm counts as memory
                  requests: {cpu: "4", memory: 6Gi}
                  limits: {cpu: "4", memory: 6Gi}
