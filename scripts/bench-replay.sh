#!/usr/bin/env bash
# Times sluice-replay and awk on ten million lines, from 200,000 clients, out of order and
# with a different path in each. Needs GNU time, and 5 GB for temporary files.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

go build -o "$dir/sluice-replay" ./cmd/sluice-replay
awk -v dir="$dir" 'BEGIN {
	agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/120.0 Safari/537.36"
	for (i = 0; i < 10000000; i++) {
		c = int(rand() ^ 3 * 200000); s = int(i / 120 + rand() * 60)
		client = sprintf("198.%d.%d.%d", 18 + int(c / 65536), int(c / 256) % 256, c % 256)
		at = sprintf("%02d:%02d:%02d", s / 3600, s / 60 % 60, s % 60)
		printf "%s - - [05/Jan/2026:%s +0000] \"GET /api/items/%d HTTP/1.1\" 200 2048 \"https://example.com/items\" \"%s\"\n", client, at, i, agent >dir "/combined"
		printf "{\"time_iso8601\":\"2026-01-05T%s+00:00\",\"remote_addr\":\"%s\",\"request\":\"GET /api/items/%d HTTP/1.1\",", at, client, i >dir "/json"
		printf "\"status\":200,\"body_bytes_sent\":2048,\"http_referer\":\"https://example.com/items\",\"http_user_agent\":\"%s\"}\n", agent >dir "/json"
		if (i < 2000000) printf "11.%d.%d.%d - - [05/Jan/2026:%s +0000] \"GET / HTTP/1.1\" 200 5\n", i / 65536, i / 256 % 256, i % 256, at >dir "/clients"
	}
}'

# measure LABEL FILE COMMAND...
measure() {
	env time -f "$1: %e s, %M KiB" "${@:3}" "$dir/$2" >"$dir/out" 2>"$dir/log"
	tail -n 1 "$dir/log"
	[ "$1" = awk ] || grep -Eq '^(10|2)000000 requests' "$dir/out"
}
limits=(--limit 'token 100/m burst=20' --limit 'sliding 60/m')
measure awk combined awk '{c[$1]++}'
for file in combined json; do
	measure "$file, two limits" "$file" "$dir/sluice-replay" "${limits[@]}"
	measure "$file, no limit" "$file" "$dir/sluice-replay"
done
measure 'two million clients of one line each, no limit' clients "$dir/sluice-replay"
