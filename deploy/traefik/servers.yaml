# Start each server with a --notice-seconds of at least 3, so that the check sees it leave.
http:
  routers:
    http: {entryPoints: [http], rule: PathPrefix(`/`), service: http}
    grpc: {entryPoints: [grpc], rule: PathPrefix(`/`), service: grpc}
    sessions: {entryPoints: [sessions], rule: PathPrefix(`/`), service: sessions}
  services:
    http:
      loadBalancer:
        servers: [{url: "http://server-1:8000"}, {url: "http://server-2:8000"}]
        healthCheck: &ready {scheme: http, port: 8000, path: /v2/health/ready, interval: 1s}
    grpc:
      loadBalancer:
        servers: &grpc [{url: "h2c://server-1:8001"}, {url: "h2c://server-2:8001"}]
        healthCheck: *ready
    sessions:
      loadBalancer:
        strategy: hrw # by the caller's address
        servers: *grpc
        healthCheck: *ready
