#!/usr/bin/env bash
# go.mod requires the oldest versions that Sluice supports. This runs the adapter, Redis
# and metrics tests on the newest, with a copy of go.mod.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
cp go.mod go.sum "$dir"
export GOFLAGS="${GOFLAGS:-} -modfile=$dir/go.mod"

# Most versions come from the benchmark's go.mod. That has an older Gin, and no Prometheus client.
mapfile -t newest < <(awk '$1 ~ /(echo\/v4|fiber\/v2|fasthttp|go-redis\/v9)$/ { print $1 "@" $2 }' benchmarks/go.mod)
newest+=(github.com/gin-gonic/gin@v1.13.0 github.com/prometheus/client_golang@v1.25.0)
go get "${newest[@]}" 2> >(grep -v '^go: \(downloading\|added\|upgraded\)' >&2)
go mod tidy 2> >(grep -v '^go: downloading' >&2)
echo "Testing on ${newest[*]}"
go test ./ginlimit/... ./echolimit/... ./fiberlimit/... ./core/prommetrics
go test -p 1 ./core/redisstore/... # by itself, as in make test
