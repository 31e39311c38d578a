// The program in the README: three requests a minute for each client address.
package main

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", routes()))
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	limit := nethttp.New(core.TokenBucket(3, time.Minute))
	return limit(mux)
}
