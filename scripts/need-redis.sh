#!/bin/sh
# Makes sure that the tests have a Redis server to start.
set -eu

server=${SLUICE_REDIS_SERVER:-redis-server}
command -v "$server" >/dev/null && exit 0

if [ "$server" != redis-server ] || ! command -v apt-get >/dev/null; then
	echo "The tests need $server. Install Redis 7 or later, or Valkey (macOS: brew install redis;" >&2
	echo "conda-forge: redis-server), and set SLUICE_REDIS_SERVER if it has another name." >&2
	exit 1
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing the redis-server package for the tests."
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server
