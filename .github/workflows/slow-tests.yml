name: Slow tests
on:
  workflow_dispatch:
  schedule:
    - cron: "43 3 * * 0"
permissions:
  contents: read

jobs:
  slow:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test -m slow -n 2
