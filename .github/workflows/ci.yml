name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        target: [test, alerts, newest, lint, portable, api, installable]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the last release is read from the history
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
      - run: SLUICE_NGINX=$(scripts/nginx.sh) make ${{ matrix.target }}
