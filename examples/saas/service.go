package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

type service struct {
	config
	metrics  *prommetrics.Collector
	accounts *accounts
	plans    map[string]*core.Limiter
	logins   *core.Limiter
	tokens   *core.Limiter
}

func newService(cfg config) (http.Handler, error) {
	s := &service{config: cfg, metrics: prommetrics.New(), accounts: newAccounts()}
	s.logins = s.limiter("login", core.SlidingWindow(5, 15*time.Minute))
	s.tokens = s.limiter("tokens", core.TokenBucket(20, time.Minute).PerRequest(), core.FixedWindow(1000, time.Minute))
	if err := s.loadPlans(); err != nil {
		return nil, err
	}
	byAddress, err := s.addressLimit()
	if err != nil {
		return nil, err
	}

	// One pace for all callers, who wait their turn in a queue of 20.
	paced := nethttp.NewWithConfig(s.limiter("backend", core.LeakyBucket(10, time.Second).WithBurst(20)),
		nethttp.Config{Key: keyfuncs.Global()})

	api := http.NewServeMux()
	api.Handle("GET /api/items", say("items"))
	api.Handle("GET /api/report", paced(say("report")))
	api.Handle("POST /api/complete", s.complete())

	mux := http.NewServeMux()
	mux.Handle("/api/", s.accounts.authenticate(s.planLimit()(api)))
	mux.Handle("POST /login", s.login())
	mux.Handle("/support/", s.support())
	mux.Handle("GET /metrics", s.metricsPage())
	return byAddress(mux), nil
}

func (s *service) limiterConfig(name string, limits ...core.Limit) core.Config {
	return core.Config{
		Name: name, Limits: limits, Observe: s.metrics.Observe,
		Store: s.store, OnStoreError: s.onStoreError, Replicas: s.replicas,
	}
}

func (s *service) limiter(name string, limits ...core.Limit) *core.Limiter {
	return core.MustNew(s.limiterConfig(name, limits...))
}

// addressLimit comes before everything, so that it protects authentication too.
func (s *service) addressLimit() (func(http.Handler) http.Handler, error) {
	proxies := keyfuncs.IPConfig{Trusted: []string{s.proxies}}
	key, err := keyfuncs.ClientIP(proxies)
	if err != nil {
		return nil, err
	}
	allowed, err := keyfuncs.ClientIn(proxies, s.allowList)
	if err != nil {
		return nil, err
	}
	return nethttp.NewWithConfig(s.limiter("address", s.perAddress), nethttp.Config{
		Key:  key,
		Skip: func(r *http.Request) bool { return allowed(nethttp.Request(r)) },
	}), nil
}

func (s *service) metricsPage() http.Handler {
	if memory, ok := s.store.(*core.MemoryStore); ok {
		s.metrics.Watch("main", memory)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func say(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) })
}
