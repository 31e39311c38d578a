#!/usr/bin/env bash
# Runs the examples of each release, unchanged, on the last commit's code. They are the
# programs under examples/ with their tests, and the packages' Example functions.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
export GOFLAGS="${GOFLAGS:-} -trimpath -buildvcs=false"

releases=$(scripts/releases.sh)
for release in $releases; do
	if git diff --quiet "$release" HEAD -- '*example*'; then
		echo "The examples of the release in $release are the present ones, which make test runs."
		continue
	fi
	tree=$dir/$release
	git archive --prefix="$release/" HEAD -- . ':!*example*' ':!*_test.go' ':!internal/testkit' ':!*.md' | tar -x -C "$dir"
	# The examples bring their tests' helpers, and the pages that quote them.
	mapfile -t files < <(git grep -l '^func Example' "$release" -- '*_test.go' | cut -d: -f2)
	git archive "$release" -- '*example*' 'internal/test*' '*.md' "${files[@]}" | tar -x -C "$tree"
	mapfile -t packages < <(dirname "${files[@]/#/./}" | grep -v '/v[0-9]' | sort -u)

	# Release 1's only function named Example prints every Prometheus series. Since release 2,
	# series start at 0, so that it prints more lines. It is compiled, but its output is not compared.
	skip=
	if [ "$release" = 6b792d5 ]; then skip='^Example$'; fi

	echo "The examples of the release in $release:"
	go -C "$tree" test -vet=off -skip "$skip" ./examples/... "${packages[@]}"
	for module in echolimit/v5 fiberlimit/v3 examples/otel; do
		if git cat-file -e "$release:$module/go.mod" 2>/dev/null; then
			go -C "$tree/$module" test -mod=mod -vet=off ./...
		fi
	done
done
