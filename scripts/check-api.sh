#!/usr/bin/env bash
# Fails on a break of the last release's API that the changelog does not name above that release.
# That API is read from the release's commit, because apidiff's own files hold the paths of one machine.
set -euo pipefail
apidiff=$1
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

release=$(sed -nE '/^## Release [0-9]+ \(/{ s/.*\((.*)\)/\1/p; q; }' CHANGELOG.md)
git cat-file -e "$release" || { echo "The last release is read from the history: run git fetch --unshallow." >&2 && exit 1; }
git archive --prefix=release/ "$release" | tar -x -C "$dir"
sed "/^## Release .*($release)/q" CHANGELOG.md >"$dir/named"

quietly() { "$@" 2>"$dir/log" || { cat "$dir/log" >&2 && exit 1; }; }
unnamed=0
for at in . echolimit/v5 fiberlimit/v3; do
	module=$(go -C "$at" list -m)
	(cd "$dir/release/$at" && quietly "$apidiff" -m -w "$dir/api" "$module")
	(cd "$at" && quietly "$apidiff" -m -incompatible "$dir/api" "$module") >"$dir/breaks"
	while read -r break; do
		# "- ./core/redisstore.(*Store).Extended: removed" must be named as `redisstore.Store.Extended`.
		name=$(sed -E 's/^- (package )?//; s/:.*//; s|.*/||; s/[(*)]//g' <<<"$break")
		grep -qF "\`$name\`" "$dir/named" || { echo "CHANGELOG.md does not name \`$name\`, a break of $module: $break" >&2 && unnamed=1; }
	done <"$dir/breaks"
done
[ $unnamed = 0 ]
echo "CHANGELOG.md names every break of the release in $release."

# A newer major's adapter has its sibling's API, but for the framework's own context. And
# neither it nor its own tests import anything internal, since it may meet any later version of the root module.
api() { go -C "$1" doc -all . | grep -E $'^(func |type |\t[A-Z][A-Za-z]* +[^ ])' | sed -E 's/\*(echo\.Context|fiber\.Ctx)/\1/g'; }
for at in echolimit/v5 fiberlimit/v3; do
	diff <(api "${at%/*}") <(api "$at") || { echo "$at differs from its sibling." >&2 && exit 1; }
	if go -C "$at" list -f '{{.Imports}} {{.TestImports}} {{.XTestImports}}' . | tr ' ' '\n' | grep /internal/; then
		echo "$at imports the packages above." >&2 && exit 1
	fi
done
