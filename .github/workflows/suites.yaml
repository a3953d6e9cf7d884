name: suites

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 70
    strategy:
      fail-fast: false
      matrix:
        target: [e2e-slow, e2e-release, e2e-kind]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test builds the last release
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          cache: false # it would save the runner's caches, and the suite fills root's
      - uses: mamba-org/setup-micromamba@v2
      # sudo has a PATH of its own, without Go and micromamba.
      - run: sudo env "PATH=$PATH" KIND_REGISTRY=1 make ${{ matrix.target }}
