#!/usr/bin/env bash
# Runs every fuzz target for the time given.
set -euo pipefail
cd "$(dirname "$0")/.."
git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do
	go -C "$(dirname "$file")" test -run '^$' -fuzz "^$target\$" -fuzztime "$1"
done
