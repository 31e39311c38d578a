#!/usr/bin/env bash
# Installs the last commit as a user would, from a module outside the checkout:
# through a git URL, and through a module zip in a file proxy.
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD
module=$(go list -m)
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

# A cache of its own keeps made-up versions out of the user's, which still
# serves the dependencies that it has.
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOPROXY GOMODCACHE=$dir/cache GOBIN=$dir/bin GONOSUMDB=$module GOWORK=off
export GOFLAGS="-modcacherw -trimpath -buildvcs=false"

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

check() {
	cd "$(mktemp -d "$dir/app.XXXX")"
	go mod init example.com/app
	go get "$module@$1" github.com/go-chi/chi/v5@v5.2.3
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
	go mod tidy
	go install ./...
	for name in nethttp chi gin echo fiber; do
		"$GOBIN/$name"
		if linked "$name" | grep -E 'redis|prometheus|pflag|progressbar|gjson|testify'; then
			echo "The $name program links the modules above." >&2 && exit 1
		fi
	done
	if linked nethttp | grep . || linked gin | grep -E 'labstack|gofiber'; then
		echo "An adapter links the modules above." >&2 && exit 1
	fi

	go install "$module/cmd/sluice-replay@$1"
	"$GOBIN/sluice-replay" "$repo/docs/sample.log" --limit 'sliding 30/m' | grep '^  sliding 30/1m'
	rm -r "$GOBIN"
}

echo "Through a git URL"
git clone -q --bare "$repo" "$dir/sluice.git"
git -C "$dir/sluice.git" update-ref refs/heads/main "$(git rev-parse HEAD)"
(
	export GOPRIVATE=$module GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$dir/sluice.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
	check main
) 2> >(grep -v '^go: \(downloading\|added\|finding\|found\)' >&2)

echo "Through a module zip"
version=v0.0.1
at=$dir/proxy/$module/@v
mkdir -p "$at"
git archive --format=zip --prefix="$module@$version/" -o "$at/$version.zip" HEAD -- . ':!benchmarks'
git show HEAD:go.mod >"$at/$version.mod"
echo "{\"Version\":\"$version\"}" >"$at/$version.info"
echo "$version" >"$at/list"
(
	GOPROXY="file://$dir/proxy,$GOPROXY"
	check "$version"
) 2> >(grep -v '^go: \(downloading\|added\|finding\|found\)' >&2)
echo "Both installs work."
