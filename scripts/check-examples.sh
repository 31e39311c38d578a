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
	mapfile -t files < <(git grep -l '^func Example' "$release" -- '*_test.go' | cut -d: -f2)
	if git diff --quiet "$release" HEAD -- '*example*' "${files[@]}"; then
		echo "The examples of the release in $release are the present ones, which make test runs."
		continue
	fi
	mapfile -t packages < <(dirname "${files[@]/#/./}" | grep -v '/v[0-9]' | sort -u)
	skip=
	case $release in
	# Its only function named Example prints every Prometheus series. Release 2 made series
	# start at 0, so that it prints more lines. It is compiled, but not run.
	6b792d5) skip='^Example$' ;;
	# A test in the file of its Prometheus Example imports this package, which is gone.
	ec343d1) files+=(core/internal/overload) ;;
	esac

	# The examples bring their tests' helpers, and the pages that quote them.
	tree=$dir/$release
	git archive --prefix="$release/" HEAD -- . ':!*example*' ':!*_test.go' ':!internal/testkit' ':!*.md' | tar -x -C "$dir"
	git archive "$release" -- '*example*' 'internal/test*' '*.md' "${files[@]}" | tar -x -C "$tree"

	echo "The examples of the release in $release:"
	go -C "$tree" test -vet=off ./examples/...
	go -C "$tree" test -vet=off -run '^Example' -skip "$skip" "${packages[@]}"
	for module in echolimit/v5 fiberlimit/v3 examples/otel examples/grpc; do
		if git cat-file -e "$release:$module/go.mod" 2>/dev/null; then
			go -C "$tree/$module" test -mod=mod -vet=off ./...
		fi
	done
done
