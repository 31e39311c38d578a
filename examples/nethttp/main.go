// A small net/http service behind Sluice.
//
//	go run ./examples/nethttp
//	curl -i localhost:8080/                       # 100 a minute for each address
//	curl -i --retry 1 localhost:8080/search/cats  # and 2 in any 5 seconds
//	curl -i localhost:8080/tenants/acme/report    # and 3 a minute for each tenant
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.Parse()

	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", hello)

	// A stricter limit for one group of routes.
	search := nethttp.New(core.SlidingWindow(2, 5*time.Second))
	mux.Handle("GET /search/", search(hello))

	// A key of your own.
	byTenant := nethttp.NewWithConfig(core.FixedWindow(3, time.Minute), nethttp.Config{
		Key: nethttp.KeyFunc(func(r *http.Request) string { return r.PathValue("tenant") }),
	})
	mux.Handle("GET /tenants/{tenant}/report", byTenant(hello))

	// The one line.
	handler := nethttp.New(core.TokenBucket(100, time.Minute))(mux)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}
