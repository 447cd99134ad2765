# Start each server with a --notice-seconds of at least 3, so that the check sees it leave.
http:
  routers:
    http: {entryPoints: [http], rule: PathPrefix(`/`), middlewares: [cap], service: http}
    form: # Triton parses this content type on its stack, before it checks a token.
      entryPoints: [http]
      rule: HeaderRegexp(`Content-Type`, `(?i)x-www-form-urlencoded`)
      priority: 2000
      middlewares: [refuse]
      service: http
    stream: # The cap holds a whole response back, so small requests for a stream go round it.
      entryPoints: [http]
      rule: PathRegexp(`/generate_stream$`) && HeaderRegexp(`Content-Length`, `^\d{1,7}$`)
      priority: 1000
      service: http
    grpc: {entryPoints: [grpc], rule: PathPrefix(`/`), service: grpc}
    sessions: {entryPoints: [sessions], rule: PathPrefix(`/`), service: sessions}
  middlewares:
    cap: # room for the largest file that ROUTER_BLS_MAX_FILE_BYTES allows by default
      buffering: {maxRequestBodyBytes: 150000000}
    refuse: # no caller has this address
      ipAllowList: {sourceRange: [0.0.0.0/32], rejectStatusCode: 415}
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
