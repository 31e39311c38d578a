// A service that is set up for production, as docs/production.md explains. It needs a Redis.
//
//	go run ./examples/production
//	curl -i 127.0.0.1:8080/items -H 'Authorization: Bearer key-acme'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to serve the API")
	metricsAddr := flag.String("metrics", "127.0.0.1:9464", "where to serve metrics")
	redisAddr := flag.String("redis", "127.0.0.1:6379", "the Redis that all replicas share")
	proxies := flag.String("proxies", "127.0.0.1", "your proxies' addresses or ranges, with commas between")
	flag.Parse()
	metrics := prommetrics.New()
	prometheus.MustRegister(metrics)

	// Each replica protects its own authentication, so this counts in memory.
	addresses := core.MustNew(core.Config{Name: "address", Observe: metrics.Observe,
		Limits: []core.Limit{core.TokenBucket(1200, time.Minute)}})
	byAddress := nethttp.NewWithConfig(addresses, nethttp.Config{
		Key:     keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{*proxies}}),
		Headers: reply.NoHeaders, // Customers are told of their plan instead.
	})

	accounts := core.MustNew(core.Config{Name: "account", Observe: metrics.Observe, Limits: account{}.limits(),
		Store: redisstore.New(redis.NewClient(&redis.Options{Addr: *redisAddr}), redisstore.Config{})})
	accountID := nethttp.KeyFunc(func(r *http.Request) string { return accountOf(r).id })
	byPlan := nethttp.NewWithConfig(accounts, nethttp.Config{
		Key:     accountID,
		Headers: reply.XRateLimit | reply.PerLimit,
		LimiterFor: func(r *http.Request) *core.Limiter {
			plan, err := accounts.Plan(accountOf(r).limits()...)
			if err != nil {
				log.Print(err) // The plan is nil, so the free limits apply.
			}
			return plan
		},
	})

	gate := core.MustNewGate(core.GateConfig{Slots: 16, Target: time.Second}) // for clients that give up after 3 s
	metrics.WatchGate("api", gate)
	gated := nethttp.NewWithConfig(gate, nethttp.Config{Key: accountID})

	mux := http.NewServeMux()
	mux.Handle("/", byAddress(authenticate(byPlan(gated(routes())))))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Addr: *addr, Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second,
		IdleTimeout: 15 * time.Minute} // longer than the proxy keeps an idle connection

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	go func() { log.Fatal(http.ListenAndServe(*metricsAddr, promhttp.Handler())) }()
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-stop
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	// Flush waits until Redis has counted what this replica admitted in an outage.
	if err := errors.Join(server.Shutdown(ctx), accounts.Flush(ctx)); err != nil {
		log.Print(err)
	}
}

type account struct {
	id    string
	pro   bool
	since time.Time // The quota renews on this day of each month.
}

func (a account) limits() []core.Limit {
	if a.pro {
		return []core.Limit{core.TokenBucket(600, time.Minute), core.Monthly(1_000_000, time.UTC).From(a.since)}
	}
	return []core.Limit{core.TokenBucket(60, time.Minute), core.Monthly(1000, time.UTC).From(a.since)}
}

type accountKey struct{}

func accountOf(r *http.Request) account { return r.Context().Value(accountKey{}).(account) }

// Replace authenticate and routes with your own.
func authenticate(next http.Handler) http.Handler {
	known := map[string]account{
		"Bearer key-acme":  {id: "acme"},
		"Bearer key-bigco": {id: "bigco", pro: true, since: time.Date(2026, time.March, 14, 0, 0, 0, 0, time.UTC)},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a, ok := known[r.Header.Get("Authorization")]
		if !ok {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, a)))
	})
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "items") })
	mux.HandleFunc("POST /items", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "saved %q\n", r.FormValue("name")) })
	return mux
}
