# docker compose up         TigerGraph, then a job that ingests and builds, then the API
# docker compose up atlas   the API alone, on the published atlas in ./published/atlas
# See docs/service.md.
name: subatlas

x-server: &server
  init: true
  restart: unless-stopped
  # Otherwise an existing image would be reused after its source or its target has changed.
  pull_policy: build
  ports: ["127.0.0.1:${PORT:-8000}:8000"]
  stop_grace_period: 30s # Running requests get 25 s to finish.
  healthcheck:
    test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    start_period: 10s

x-server-environment: &server-environment
  SUBATLAS_API_KEY: ${SUBATLAS_API_KEY:-}
  SUBATLAS_WRITE_API_KEY: ${SUBATLAS_WRITE_API_KEY:-}
  SUBATLAS_EVENTS_URL: ${SUBATLAS_EVENTS_URL:-}
  SUBATLAS_CORS_ORIGINS: ${SUBATLAS_CORS_ORIGINS:-}
  # It must listen beyond the container's loopback, but is published on the host's only.
  SUBATLAS_ALLOW_UNAUTHENTICATED: "true"
  SUBATLAS_ALLOWED_HOSTS: localhost,api,atlas,${SUBATLAS_ALLOWED_HOSTS:-}

services:
  tigergraph:
    image: tigergraph/community:${TG_VERSION:-4.2.5}
    platform: linux/amd64
    init: true
    # Its REST API takes no password by default, so it must stay on loopback.
    ports: ["127.0.0.1:14240:14240"]
    ulimits:
      nofile: { soft: 1000000, hard: 1000000 }
    volumes: ["graph:/home/tigergraph/tigergraph/data"]
    healthcheck:
      test: ["CMD", "curl", "-fsS", "http://localhost:14240/api/ping"]
      interval: 10s
      retries: 30
      start_period: 120s

  job:
    build: .
    init: true
    depends_on:
      tigergraph: { condition: service_healthy }
    environment:
      DUMPS: /dumps
      SUBATLAS_EVENTS_URL: ${SUBATLAS_EVENTS_URL:-}
      SUBATLAS_GRAPH: tigergraph
      # The default, three quarters of the host, would include the 10 GB that TigerGraph needs.
      SUBATLAS_MEMORY: ${SUBATLAS_MEMORY:-4GB}
      SUBATLAS_TIGERGRAPH_URL: http://tigergraph:14240
      SUBATLAS_TIGERGRAPH_PASSWORD: ${SUBATLAS_TIGERGRAPH_PASSWORD:-}
      SUBATLAS_TIGERGRAPH_STARTUP_TIMEOUT: "300" # The ping answers before the engine is ready.
    volumes: ["data:/data", "${DUMPS:-./dumps}:/dumps:ro"]
    command:
      - sh
      - -ec
      - |
        files=$$(ls "$$DUMPS")
        if [ -z "$$files" ]; then exec subatlas demo --no-serve; fi
        subatlas ingest "$$DUMPS"
        exec subatlas build

  api:
    <<: *server
    build:
      context: .
      # With a write key the server erases users from the store, which needs every package.
      target: serve${SUBATLAS_WRITE_API_KEY:+-and-build}
    depends_on:
      job: { condition: service_completed_successfully }
    environment:
      <<: *server-environment
      SUBATLAS_TIGERGRAPH_URL: http://tigergraph:14240
      SUBATLAS_TIGERGRAPH_PASSWORD: ${SUBATLAS_TIGERGRAPH_PASSWORD:-}
    volumes: ["data:/data"] # Writable, for events and erasure.
    command:
      - sh
      - -ec
      - |
        [ -e "$$SUBATLAS_DATA/snapshots/CURRENT" ] || export SUBATLAS_DATA="$$SUBATLAS_DATA/demo"
        exec subatlas serve --host 0.0.0.0 --workers "${WORKERS:-1}"

  atlas:
    <<: *server
    profiles: [atlas]
    build: { context: ., target: serve }
    environment: *server-environment
    volumes:
      # The atlas's parent: a mount of the atlas itself would keep showing a replaced version.
      - type: bind
        source: ${PUBLISHED:-./published}
        target: /published
        read_only: true
        bind: { create_host_path: false }
      - atlas-data:/data # Events and tombstones, which must stay out of the shared atlas.
    command: [subatlas, serve, --host, 0.0.0.0, --workers, "${WORKERS:-1}", --snapshot, "/published/${ATLAS:-atlas}"]

volumes:
  atlas-data: {}
  data: {}
  graph: {}
