#!/usr/bin/env bash
# Fails if the working tree would break a program written against any release. The API is
# read from the releases' commits, because apidiff's own files hold the paths of one machine.
set -euo pipefail
apidiff=$1
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

releases=$(scripts/releases.sh)
for release in $releases; do
	git archive --prefix="$release/" "$release" | tar -x -C "$dir"
	for at in . echolimit/v5 fiberlimit/v3; do
		[ -f "$dir/$release/$at/go.mod" ] || continue # the module is newer than the release
		module=$(go -C "$at" list -m)
		(cd "$dir/$release/$at" && "$apidiff" -m -w "$dir/api" "$module" 2>"$dir/log") || { cat "$dir/log" >&2 && exit 1; }
		changes=$(cd "$at" && "$apidiff" -m -incompatible "$dir/api" "$module" 2>"$dir/log") || { cat "$dir/log" >&2 && exit 1; }
		if [ -n "$changes" ]; then
			printf '%s is incompatible with the release in %s:\n%s\n' "$module" "$release" "$changes" >&2
			exit 1
		fi
	done
	echo "The API is compatible with the release in $release."
done

# A newer major's adapter has its sibling's API, but for the framework's own context. And
# neither it nor its own tests import anything internal, since it may meet any later version of the root module.
api() { go -C "$1" doc -all . | grep -E $'^(func |type |\t[A-Z][A-Za-z]* +[^ ])' | sed -E 's/\*(echo\.Context|fiber\.Ctx)/\1/g'; }
for at in echolimit/v5 fiberlimit/v3; do
	diff <(api "${at%/*}") <(api "$at") || { echo "$at differs from its sibling." >&2 && exit 1; }
	if go -C "$at" list -f '{{.Imports}} {{.TestImports}} {{.XTestImports}}' . | tr ' ' '\n' | grep /internal/; then
		echo "$at imports the packages above." >&2 && exit 1
	fi
done
