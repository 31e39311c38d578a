#!/usr/bin/env bash
# Counts the instructions of one Allow on a known key. The difference between two
# runs leaves out the start, and an empty run the benchmark's loop. Needs valgrind.
set -euo pipefail
cd "$(dirname "$0")/../benchmarks"
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
go build -o "$dir/bench" .

count() {
	GODEBUG=asyncpreemptoff=1 GOGC=off valgrind --tool=callgrind --callgrind-out-file="$dir/out" \
		"$dir/bench" -only "^$1\$" -spin "$2" 2>&1 | awk '/Collected/ { print $NF }'
}
each() { echo $((($(count "$1" 1100000) - $(count "$1" 100000)) / 1000000)); }

[ $# -gt 0 ] || set -- Sluice sethvargo/go-limiter
loop=$(each loop)
for name; do
	echo "$name: $(($(each "$name") - loop)) instructions"
done
