#!/usr/bin/env bash
# Prints the commit of each release. RELEASES.md names all but the newest, which is the last to have changed it.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
	echo "The releases are read from the history: run git fetch --unshallow." >&2
	exit 1
fi
sed -nE 's/^\| [0-9]+ \| `([0-9a-f]+)` .*/\1/p' RELEASES.md
git log -1 --format=%h -- RELEASES.md
