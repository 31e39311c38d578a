#!/usr/bin/env bash
# Installs the last commit as a user would, from a module outside the checkout: from a
# clone by the README's steps, through a git URL, and through module zips in a file proxy.
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
module=$(go list -m)
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

# A cache of its own keeps made-up versions out of the user's, which still
# serves the dependencies that it has.
upstream=$(go env GOPROXY)
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$upstream"
export GOPROXY GOMODCACHE=$dir/cache GOBIN=$dir/bin GONOSUMDB=$module GOWORK=off
export GOFLAGS="${GOFLAGS:-} -modcacherw -trimpath -buildvcs=false"

# program NAME IMPORTS SETUP LINE SERVE writes a server around the README's
# line, which must admit 100 requests and then refuse.
program() {
	mkdir "$1"
	cat >"$1/main.go" <<-EOF
		package main

		import ("log"; "net"; "net/http"; "time"; "$module/core"; $2)

		func main() {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil { log.Fatal(err) }
			$3
			$4
			go $5
			for i := range 200 {
				res, err := http.Get("http://" + listener.Addr().String())
				if err != nil { log.Fatal(err) }
				res.Body.Close()
				if i >= 100 && res.StatusCode == 429 && res.Header.Get("Retry-After") != "" { return }
				if res.StatusCode != 200 { log.Fatalf("request %d: %s", i+1, res.Status) }
			}
			log.Fatal("nothing was refused")
		}
	EOF
}

readme() { grep -m1 -F "$1.New(" "$repo/README.md"; }

# linked NAME prints the third-party modules in a program.
linked() { go version -m "$GOBIN/$1" | awk -v ours="$module" '$1 == "dep" && $2 != ours { print $2 }'; }

# new_app starts a module in an empty directory.
new_app() {
	cd "$(mktemp -d "$dir/app.XXXX")"
	go mod init example.com/app
}

# run_all builds and runs the module's programs, and checks what they link.
run_all() {
	go mod tidy
	go install ./...
	for name in *; do
		[ -d "$name" ] || continue
		"$GOBIN/$name"
		if linked "$name" | grep -E 'redis|prometheus|pflag|progressbar|gjson|testify'; then
			echo "The $name program links the modules above." >&2 && exit 1
		fi
	done
}

# root_adapters ADD tries the root module in a service that pins the oldest versions.
root_adapters() {
	new_app
	pins=(github.com/gin-gonic/gin@v1.10.1 github.com/labstack/echo/v4@v4.13.4 github.com/redis/go-redis/v9@v9.22.0
		github.com/prometheus/client_golang@v1.21.1 github.com/gofiber/fiber/v2@v2.52.12 github.com/valyala/fasthttp@v1.51.0)
	go get "${pins[@]}" github.com/go-chi/chi/v5@v5.2.3
	eval "$1"
	empty='func(http.ResponseWriter, *http.Request) {}'
	program nethttp "\"$module/nethttp\"" "var handler http.Handler = http.HandlerFunc($empty)" \
		"$(readme nethttp)" 'http.Serve(listener, handler)'
	program chi "\"$module/nethttp\"; \"github.com/go-chi/chi/v5\"" 'r := chi.NewRouter()' \
		'r.Use(nethttp.New(core.TokenBucket(100, time.Minute)))' "func() { r.Get(\"/\", $empty); http.Serve(listener, r) }()"
	program gin "\"$module/ginlimit\"; \"github.com/gin-gonic/gin\"" 'gin.SetMode(gin.ReleaseMode); r := gin.New()' \
		"$(readme ginlimit)" 'func() { r.GET("/", func(*gin.Context) {}); http.Serve(listener, r) }()'
	program echo "\"$module/echolimit\"; \"github.com/labstack/echo/v4\"" 'e := echo.New()' \
		"$(readme echolimit)" 'func() { e.GET("/", func(echo.Context) error { return nil }); http.Serve(listener, e) }()'
	program fiber "\"$module/fiberlimit\"; \"github.com/gofiber/fiber/v2\"" 'app := fiber.New(fiber.Config{DisableStartupMessage: true})' \
		"$(readme fiberlimit)" 'func() { app.Get("/", func(*fiber.Ctx) error { return nil }); app.Listener(listener) }()'
	run_all
	if linked nethttp | grep . || linked gin | grep -E 'labstack|gofiber'; then
		echo "An adapter links the modules above." >&2 && exit 1
	fi
	for pin in "${pins[@]}"; do
		[ "$(go list -m "${pin%@*}")" = "${pin/@/ }" ] || { echo "Adding Sluice moved $pin." >&2 && exit 1; }
	done
}

# new_majors ADD tries the adapters that are modules of their own.
new_majors() {
	new_app
	eval "$1"
	program echo5 "\"$module/echolimit/v5\"; \"github.com/labstack/echo/v5\"" 'e := echo.New()' \
		"$(readme echolimit)" 'func() { e.GET("/", func(*echo.Context) error { return nil }); http.Serve(listener, e) }()'
	program fiber3 "\"$module/fiberlimit/v3\"; \"github.com/gofiber/fiber/v3\"" 'app := fiber.New()' "$(readme fiberlimit)" \
		'func() { app.Get("/", func(fiber.Ctx) error { return nil }); app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}) }()'
	run_all
}

# steps N NAME prints the README's Nth block of commands after its program, without the
# lines for other frameworks. Frameworks are slow to compile, so the program's imports are
# resolved in place of running it.
steps() {
	sed -n '/^## A whole program/,$p' "$dir/sluice/README.md" |
		awk -v n="$1" -v mine="# for $2\$" '/^```sh/ { block++ } block == n && /^go / && (!/# for / || $0 ~ mine)' |
		sed "s|/path/to/sluice|$dir/sluice|; s|go run \.|go list -deps . >/dev/null|"
}

quietly() { "$@" 2>errors || { cat errors >&2 && exit 1; }; }

# by_the_readme NAME FRAMEWORK ADAPTER [SERIES] starts a project with the README's program,
# and then takes up a framework. Sluice is in go.mod first, which is when Go settles for its
# floor. The project must end up with the newest version, or the newest of that series.
by_the_readme() {
	cd "$(mktemp -d "$dir/app.XXXX")"
	cp "$dir/sluice/examples/hello/main.go" .
	steps 1 "$1" | quietly bash -e
	printf 'package main\n\nimport (_ "%s"; _ "%s")\n' "$2" "$module/$3" >framework.go
	# The cache would take the newest version that it holds for the newest there is.
	query=$2@${4:-latest}
	newest=$(GOPROXY=$upstream go list -m -f '{{.Version}}' "$query")
	steps 2 "$1" | sed "s|$query |$2@$newest |" | quietly bash -e
	got=$(go list -m -f '{{.Version}}' "$2")
	[ "$got" = "$newest" ] || { echo "The README's steps give $1 $got, not $newest." >&2 && exit 1; }
	echo "  $1 $got"
}

# on_redis ADD runs a rate, InFlight and a gate on two replicas that share a Redis.
on_redis() (
	new_app
	cp "$repo/internal/testkit/outside/main.go" .
	eval "$1"
	go mod tidy
	go build -o app
	"${SLUICE_REDIS_SERVER:-redis-server}" --port 0 --unixsocket redis.sock --save '' >redis.log &
	server=$!
	trap 'kill $server' EXIT
	until [ -S redis.sock ]; do kill -0 $server && sleep 0.1 || { cat redis.log >&2 && exit 1; }; done
	./app redis.sock
	echo "  A rate, InFlight on Redis and a gate work."
)

replay() {
	go install "$module/cmd/sluice-replay@$1"
	"$GOBIN/sluice-replay" "$repo/docs/sample.log" --limit 'sliding 30/m' | grep '^  sliding 30/1m'
}

# publish DIRECTORY VERSION puts a module into the file proxy.
publish() {
	local path=$module${1:+/$1} nested
	local at=$dir/proxy/$path/@v
	mkdir -p "$at"
	mapfile -t nested < <(git ls-tree -r --name-only "HEAD:$1" | sed -n 's|^\(.*\)/go.mod$|:!\1|p')
	git archive --format=zip --prefix="$path@$2/" -o "$at/$2.zip" "HEAD:$1" -- . "${nested[@]}"
	git show "HEAD:${1:+$1/}go.mod" >"$at/$2.mod"
	echo "{\"Version\":\"$2\"}" >"$at/$2.info"
	echo "$2" >"$at/list"
}

exec 2> >(grep -v '^go: \(downloading\|added\|upgraded\|creating\|finding\|found\)' >&2)

echo "From a clone"
git clone -q "$repo" "$dir/sluice"
# These mostly wait for downloads, so they run side by side.
projects=()
by_the_readme Gin github.com/gin-gonic/gin ginlimit & projects+=($!)
by_the_readme 'Echo v4' github.com/labstack/echo/v4 echolimit & projects+=($!)
by_the_readme 'Echo v5' github.com/labstack/echo/v5 echolimit/v5 & projects+=($!)
by_the_readme 'Fiber v2' github.com/gofiber/fiber/v2 fiberlimit & projects+=($!)
by_the_readme 'Fiber v3' github.com/gofiber/fiber/v3 fiberlimit/v3 v3.7 & projects+=($!) # docs/install.md says why
failed=0
for project in "${projects[@]}"; do wait "$project" || failed=1; done
[ $failed = 0 ]
(new_majors "go get github.com/gofiber/fiber/v3@v3.7; go mod edit -replace $module=$dir/sluice -replace $module/echolimit/v5=$dir/sluice/echolimit/v5 -replace $module/fiberlimit/v3=$dir/sluice/fiberlimit/v3")

echo "Through a git URL"
git clone -q --bare "$repo" "$dir/sluice.git"
git -C "$dir/sluice.git" update-ref refs/heads/main "$(git rev-parse HEAD)"
(
	export GOPRIVATE=$module GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$dir/sluice.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
	root_adapters "go get $module@main"
	new_majors "go get $module/echolimit/v5@main $module/fiberlimit/v3@main" # with the oldest root module that they accept
	on_redis "go get $module@main"
	replay main
)

echo "Through module zips"
rm -rf "$dir/cache/cache/vcs" "$dir/cache/cache/download/${module%/*}" "$dir/cache/${module%/*}" # what came from git
root=v1.999.0 # above any that the nested modules may require
publish "" $root
publish echolimit/v5 v5.0.1
publish fiberlimit/v3 v3.0.1
(
	GOPROXY="file://$dir/proxy,$GOPROXY"
	root_adapters "go get $module@$root"
	new_majors "go mod edit -require $module@$root -require $module/echolimit/v5@v5.0.1 -require $module/fiberlimit/v3@v3.0.1"
	on_redis "go get $module@$root"
	replay $root
)
echo "All installs work."
