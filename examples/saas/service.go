package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
	"github.com/sluice/sluice/core/topkeys"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

type service struct {
	config
	handler       http.Handler
	metrics       *prommetrics.Collector
	refused       *topkeys.Tracker
	limiters      map[string]*core.Limiter // by name, for the support desk
	plans         map[string]*core.Limiter // the plans of the limiter "api"
	subscriptions *sync.Map                // the name of each organisation's plan
}

func newService(cfg config) (*service, error) {
	s := &service{
		config: cfg, metrics: prommetrics.New(), refused: topkeys.New(20), subscriptions: newSubscriptions(),
		limiters: map[string]*core.Limiter{}, plans: map[string]*core.Limiter{},
	}
	if err := s.loadPlans(); err != nil {
		return nil, err
	}
	proxies := keyfuncs.IPConfig{Trusted: []string{s.proxies}}
	clientIP, err := keyfuncs.ClientIP(proxies)
	if err != nil {
		return nil, err
	}
	allowed, err := keyfuncs.ClientIn(proxies, s.allowList)
	if err != nil {
		return nil, err
	}
	login, err := s.login(clientIP)
	if err != nil {
		return nil, err
	}

	api := http.NewServeMux()
	api.HandleFunc("GET /api/items", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "items") })
	api.Handle("POST /api/complete", s.complete())

	mux := http.NewServeMux()
	mux.Handle("/api/", authenticate(s.planLimit()(api)))
	mux.Handle("POST /login", login)
	mux.Handle("/support/", s.support())
	mux.Handle("GET /metrics", s.metricsPage())

	// The limit by address comes before everything, so that it protects authentication too.
	s.handler = nethttp.NewWithConfig(s.newLimiter("address", s.perAddress), nethttp.Config{
		Key:  clientIP,
		Skip: func(r *http.Request) bool { return allowed(nethttp.Request(r)) },
	})(mux)
	return s, nil
}

func (s *service) newLimiter(name string, limits ...core.Limit) *core.Limiter {
	s.limiters[name] = core.MustNew(core.Config{
		Name: name, Limits: limits, Store: s.store, OnStoreError: s.onStoreError,
		Observe: func(ctx context.Context, e core.Event) {
			s.metrics.Observe(ctx, e)
			s.refused.Observe(ctx, e)
		},
	})
	return s.limiters[name]
}

func (s *service) metricsPage() http.Handler {
	if memory, ok := s.store.(*core.MemoryStore); ok {
		s.metrics.Watch("main", memory)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
