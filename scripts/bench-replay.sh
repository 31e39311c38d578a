#!/usr/bin/env bash
# Times sluice-replay and awk on ten million lines, from 200,000 clients, out of order and
# with a different path in each. Before that, it measures lines of extreme lengths, and fails
# if one takes 200 MB. With the argument "lengths" it stops there.
# Needs GNU time, and 5 GB for temporary files.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

go build -o "$dir/sluice-replay" ./cmd/sluice-replay

# bounded LABEL EXPECTED replays standard input.
bounded() {
	env time -o "$dir/time" -f '%U %M' "$dir/sluice-replay" --limit 1/m >"$dir/out" 2>&1 || true
	read -r seconds peak < <(tail -n 1 "$dir/time")
	echo "$1: $seconds s of CPU, $peak KiB"
	grep -q "$2" "$dir/out"
	((peak * 1024 < 200000000))
}
# repeated BYTES CHARACTER
repeated() { head -c "$1" /dev/zero | tr '\0' "$2"; }
# long_lines COUNT BYTES
long_lines() {
	repeated "$2" x | awk -v count="$1" '{
		for (i = 0; i < count; i++) printf "192.0.2.%d - - [05/Jan/2026:10:00:00 +0000] \"GET /%d HTTP/1.1\" 200 5 \"-\" \"%s\"\n", i % 200, i, $0
	}'
}
long_lines 3000 1000000 | gzip | bounded '3 MB of gzip, in lines of 1 MB' '^3000 requests'
long_lines 40000 32000 | bounded '40,000 lines of 32 kB' '^40000 requests'
bounded 'one endless line' 'has no end' < <(tr '\0' x </dev/zero)
for pieces in 100000 300000; do
	long_lines 1 $((3 * pieces)) | fold -w 3 | sed 's/^/2026-01-05T10:00:00Z stdout P /; $s/ P / F /' |
		bounded "one line in $pieces CRI pieces" '^1 requests'
done
{ printf a; repeated 1000000 ' '; echo b; } | bounded 'a million spaces' 'no readable line'
{ printf '{"a":'; repeated 1000000 '['; } | bounded 'JSON that is a million deep' 'no readable line'
[ "${1-}" != lengths ] || exit 0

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
