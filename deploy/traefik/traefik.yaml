# Run from this folder: traefik --configFile=traefik.yaml
global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints:
  http: {address: ":8000"}
  grpc: {address: ":8001"}
  sessions:
    address: ":8003"
    transport: {respondingTimeouts: {readTimeout: 0}} # or a stream is cut after a minute
providers:
  file: {filename: servers.yaml}
