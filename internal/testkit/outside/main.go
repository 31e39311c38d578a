// scripts/check-install.sh copies this program into a module outside the checkout. It runs
// two replicas on the Redis whose Unix socket it is given, and fails unless a rate, InFlight
// and a gate each do their job.
package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func main() {
	running, finish, finished := make(chan struct{}), make(chan struct{}), make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("/quick", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/slow", func(http.ResponseWriter, *http.Request) {
		close(running)
		<-finish
	})
	a, b := replica(os.Args[1], mux), replica(os.Args[1], mux)

	go func() {
		expect(a+"/slow?account=acme", 200, "")
		close(finished)
	}()
	<-running
	expect(b+"/quick?account=acme", 429, "too many requests in flight")
	expect(a+"/quick?account=bigco", 503, "overloaded")
	close(finish)
	<-finished
	expect(b+"/quick?account=acme", 200, "")
	expect(a+"/quick?account=acme", 429, "rate limit is used up")
}

// replica starts a server, and returns its URL.
func replica(socket string, handler http.Handler) string {
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	limiter := core.MustNew(core.Config{
		Name:         "api",
		Limits:       []core.Limit{core.SlidingWindow(2, time.Hour), core.InFlight(1)},
		Store:        redisstore.New(client, redisstore.Config{Timeout: 10 * time.Second}),
		OnStoreError: core.FailClosed,
	})
	byAccount := nethttp.Config{Key: keyfuncs.Query("account")}
	limit := nethttp.NewWithConfig(limiter, byAccount)
	gate := nethttp.NewWithConfig(core.MustNewGate(core.GateConfig{Slots: 1}), byAccount)
	return httptest.NewServer(limit(gate(handler))).URL
}

func expect(url string, status int, detail string) {
	res, err := http.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); res.StatusCode != status || !strings.Contains(string(body), detail) {
		log.Fatalf("%s: got %s %s, but expected %d %s", url, res.Status, body, status, detail)
	}
}
