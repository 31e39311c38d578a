#!/bin/sh
# Usage: need.sh PROGRAM PACKAGE
# Makes sure that the tests can run a program, by installing its Debian package.
set -eu

program=$1 package=$2
command -v "$program" >/dev/null && exit 0

if ! command -v apt-get >/dev/null; then
	echo "The tests need $program, from the package $package. CONTRIBUTING.md says where to get it." >&2
	exit 1
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing the $package package for the tests."
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$package"
command -v "$program" >/dev/null || { echo "The package $package has no $program." >&2 && exit 1; }
