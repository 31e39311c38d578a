#!/usr/bin/env bash
# Fails if the working tree would break a program written against any
# release, which is any commit that changed RELEASES.md. The API is read from
# those commits because apidiff's own files hold the paths of one machine.
set -euo pipefail
apidiff=$1
cd "$(dirname "$0")/.."
module=$(go list -m)
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
	echo "The API check needs the history: run git fetch --unshallow." >&2
	exit 1
fi
releases=$(git log --format=%H -- RELEASES.md)
[ -n "$releases" ] || { echo "No commit has changed RELEASES.md." >&2 && exit 1; }
for release in $releases; do
	git archive --prefix="$release/" "$release" | tar -x -C "$dir"
	(cd "$dir/$release" && "$apidiff" -m -w ../api "$module")
	changes=$("$apidiff" -m -incompatible "$dir/api" "$module" 2>"$dir/log") || { cat "$dir/log" >&2 && exit 1; }
	if [ -n "$changes" ]; then
		printf 'Incompatible with the release in %s:\n%s\n' "$release" "$changes" >&2
		exit 1
	fi
	echo "The API is compatible with the release in $release."
done
