name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    # This runner comes with Docker, kind and kubectl, so the tests use kind.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        node: ["20.19", "22", "24"]
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests of upgrades build earlier releases from their commits.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - run: sudo cp "$(command -v helm)" /usr/local/bin/helm3 && sudo e2e/apt.sh redis-server
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - name: Generated files, lint, types, npm test and npm run test:cluster
        run: bash .ci/run
