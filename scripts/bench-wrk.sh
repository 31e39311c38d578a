#!/usr/bin/env bash
# Requests a second through a real net/http server on loopback, with each
# limiter in turn. Needs wrk.
set -euo pipefail
cd "$(dirname "$0")/../benchmarks"
dir=$(mktemp -d)
go build -o "$dir/bench" .
"$dir/bench" -serve >"$dir/urls" &
server=$!
trap 'kill $server; rm -rf "$dir"' EXIT
sleep 1

for _ in 1 2 3 4 5; do
	while read -r url name; do
		wrk -t1 -c32 -d2s "$url" | awk -v name="$name" '/Non-2xx/ { exit 1 } /Requests\/sec/ { print name ": " int($2) }'
	done <"$dir/urls"
done | sort -t: -k1,1 -k2n | awk -F: '{ all[$1] = all[$1] $2 } END { for (name in all) print name ":" all[name] }'
