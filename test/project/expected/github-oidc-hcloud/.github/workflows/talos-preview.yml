# Managed by create-talos-stack: its update command rewrites this file.
name: Talos preview

on:
  pull_request:

permissions: {}

concurrency:
  group: talos-preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  # It runs code that nobody has reviewed, so it gets no secret and no runner that reaches the nodes.
  check:
    name: check ${{ matrix.stack }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stack: [prod]
    permissions:
      contents: read
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: actions/setup-node@a0853c24544627f65ddf259abe73b1d18a591444 # v5.0.0
        with:
          node-version: 24
          package-manager-cache: false
      - name: Install talosctl and the dependencies
        run: bash sdks/talos-stack-ci/setup.sh check
      # The commit is a merge, whose first parent is the target branch.
      - name: Plan and check
        run: bash sdks/talos-stack-ci/job.sh check "$STACK" HEAD^1
