#!/usr/bin/env bash
# Times sluice-replay and awk on ten million Combined lines (2 GB of temporary
# files), from 200,000 clients and out of order. Needs GNU time.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

go build -o "$dir/sluice-replay" ./cmd/sluice-replay
awk 'BEGIN {
	for (i = 0; i < 10000000; i++) {
		c = int(rand() ^ 3 * 200000); s = int(i / 120 + rand() * 60)
		printf "198.%d.%d.%d - - [05/Jan/2026:%02d:%02d:%02d +0000] \"GET /api/items/%d HTTP/1.1\" 200 2048 ", 18 + int(c / 65536), int(c / 256) % 256, c % 256, s / 3600, s / 60 % 60, s % 60, i
		print "\"https://example.com/items\" \"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/120.0 Safari/537.36\""
	}
}' >"$dir/access.log"

measure() {
	label=$1
	shift
	env time -f "$label: %e s, %M KiB" "$@" "$dir/access.log" >"$dir/out"
	[ "$label" = awk ] || grep -q '^10000000 requests' "$dir/out"
}
measure awk awk '{c[$1]++}'
measure 'two limits' "$dir/sluice-replay" --limit 'token 100/m burst=20' --limit 'sliding 60/m'
measure 'no limit' "$dir/sluice-replay"
