#!/usr/bin/env bash
# Prints the path of an nginx for the tests. If there is none, it unpacks Debian's into bin/.
# Installing that package would also start a system service.
set -euo pipefail
command -v nginx && exit 0
cd "$(dirname "$0")/.."
dir=$PWD/bin/nginx
if [ ! -x "$dir/usr/sbin/nginx" ]; then
	mkdir -p "$dir"
	cd "$dir"
	if ! apt-get download -qq nginx >&2; then
		$([ "$(id -u)" = 0 ] || echo sudo) apt-get update -qq >&2
		apt-get download -qq nginx >&2
	fi
	dpkg -x nginx_*.deb .
fi
echo "$dir/usr/sbin/nginx"
