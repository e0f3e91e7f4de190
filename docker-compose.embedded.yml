# The stack without TigerGraph, for small or ARM machines:
#   docker compose -f docker-compose.yml -f docker-compose.embedded.yml up
services:
  tigergraph:
    profiles: [tigergraph]
  job:
    depends_on: !reset {}
    environment:
      SUBATLAS_GRAPH: embedded
      SUBATLAS_MEMORY: ${SUBATLAS_MEMORY:-}
