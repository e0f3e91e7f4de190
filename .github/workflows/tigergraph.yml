name: TigerGraph
on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"
permissions:
  contents: read

jobs:
  live:
    runs-on: ubuntu-latest
    # Every query is compiled three times, at 30 to 40 s each.
    timeout-minutes: 90
    services:
      tigergraph:
        image: tigergraph/community:4.2.5
        ports: ["127.0.0.1:14240:14240"]
        # No health command: it would block the step below if the entry point starts nothing.
        options: --init --ulimit nofile=1000000:1000000
    env:
      SUBATLAS_TIGERGRAPH_URL: http://127.0.0.1:14240
      SUBATLAS_TIGERGRAPH_STARTUP_TIMEOUT: "600"
    steps:
      - uses: actions/checkout@v4
      - name: Start TigerGraph's services, unless the entry point has
        run: >
          docker exec --user tigergraph ${{ job.services.tigergraph.id }}
          /home/tigergraph/tigergraph/app/cmd/gadmin start all || true
      - run: scripts/subatlas tigergraph verify
      - run: scripts/test -m tigergraph
      - name: Print TigerGraph's status and logs
        if: failure() || cancelled()
        run: |
          docker exec --interactive --user tigergraph ${{ job.services.tigergraph.id }} bash <<'END'
          cd /home/tigergraph/tigergraph
          timeout 60 app/cmd/gadmin status </dev/null
          find -L log/{gsql,gpe,gse,restpp,nginx} -type f -exec tail --verbose --lines 200 {} +
          END
