// Package prommetrics reports limiters' decisions to Prometheus:
//
//	metrics := prommetrics.New()
//	prometheus.MustRegister(metrics)
//	limiter := core.MustNew(core.Config{Name: "api", Limits: limits, Observe: metrics.Observe})
//
// One Collector serves any number of limiters. Its labels hold the names of
// limiters, limits, stores and gates, never a key.
//
//	sluice_decisions_total{limiter,limit,outcome}
//	sluice_delay_seconds{limiter}            histogram, of delayed requests
//	sluice_store_duration_seconds{limiter}   histogram
//	sluice_store_errors_total{limiter}
//	sluice_replicas{limiter}, sluice_owed_units{limiter}, sluice_dropped_units_total{limiter}
//	sluice_store_keys{store}
//	sluice_store_evictions_total{store}
//	sluice_gate_slots{gate}, sluice_gate_running{gate}, sluice_gate_waiting{gate}
//	sluice_gate_admitted_total{gate}, sluice_gate_shed_total{gate}
//
// Each decision has one of the outcomes allowed, delayed, refused and error,
// under its binding limit. It is counted once more as would-refuse, under the
// shadow limit's name, and as degraded, where these apply. A limiter's series start at 0
// with its first decision, so that rate() sees the first refusals too.
package prommetrics

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
)

// Collector is a [prometheus.Collector]. Make one with [New]. It is safe for
// concurrent use.
type Collector struct {
	decisions, storeErrors *prometheus.CounterVec
	delay, storeTime       *prometheus.HistogramVec
	keys, evictions        *prometheus.Desc
	gateMetrics            []metric[core.GateStats]
	fallbackMetrics        []metric[core.FallbackStats]

	mu        sync.RWMutex
	started   map[series]bool
	stores    map[string]*core.MemoryStore
	gates     map[string]*core.Gate
	fallbacks map[string]func() core.FallbackStats
}

// metric is one figure of a gate's or a fallback's stats.
type metric[S core.GateStats | core.FallbackStats] struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(S) int64
}

func collect[S core.GateStats | core.FallbackStats](ch chan<- prometheus.Metric, metrics []metric[S], name string, stats S) {
	for _, m := range metrics {
		ch <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(m.read(stats)), name)
	}
}

// series stands for all the series of one limit.
type series struct {
	limiter, limit string
	shadow         bool
}

// New returns a collector, which is yet to be registered.
func New() *Collector {
	return &Collector{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_decisions_total",
			Help: "Decisions: allowed, delayed, refused or error; and again as would-refuse or degraded.",
		}, []string{"limiter", "limit", "outcome"}),
		storeErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_store_errors_total",
			Help: "Decisions for which the store failed, in any failure mode.",
		}, []string{"limiter"}),
		delay: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "sluice_delay_seconds",
			Help:    "How long a leaky bucket holds the requests that it delays.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"limiter"}),
		storeTime: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "sluice_store_duration_seconds",
			Help:    "How long a decision takes, without any waiting.",
			Buckets: []float64{1e-6, 1e-5, 1e-4, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1},
		}, []string{"limiter"}),
		keys: prometheus.NewDesc("sluice_store_keys",
			"Counters in a memory store.", []string{"store"}, nil),
		evictions: prometheus.NewDesc("sluice_store_evictions_total",
			"Counters that a full memory store dropped while they were in use.", []string{"store"}, nil),
		gateMetrics:     gateMetrics(),
		fallbackMetrics: fallbackMetrics(),
		started:         map[series]bool{},
		stores:          map[string]*core.MemoryStore{},
		gates:           map[string]*core.Gate{},
		fallbacks:       map[string]func() core.FallbackStats{},
	}
}

// Observe records a decision. Use it as [core.Config.Observe].
func (c *Collector) Observe(_ context.Context, e core.Event) {
	d := &e.Decision
	c.startSeries(series{limiter: e.Limiter, limit: d.Name})
	for _, r := range e.NewRules() {
		c.startSeries(series{e.Limiter, r.Name, r.Shadow})
	}
	if stats := e.NewFallback(); stats != nil {
		c.watchFallback(e.Limiter, stats)
	}
	c.decisions.WithLabelValues(e.Limiter, d.Name, e.Outcome()).Inc()
	if d.Allowed && d.Delay > 0 {
		c.delay.WithLabelValues(e.Limiter).Observe(d.Delay.Seconds())
	}
	if d.Shadowed != "" {
		c.decisions.WithLabelValues(e.Limiter, d.Shadowed, "would-refuse").Inc()
	}
	if d.Degraded {
		c.decisions.WithLabelValues(e.Limiter, d.Name, "degraded").Inc()
	}
	// A key's own backlog is left out, since a client can cause that.
	if (d.Degraded || errors.Is(e.Err, core.ErrUnavailable)) && !errors.Is(e.Err, core.ErrBacklog) {
		c.storeErrors.WithLabelValues(e.Limiter).Inc()
	}
	c.storeTime.WithLabelValues(e.Limiter).Observe(e.Elapsed.Seconds())
}

// startSeries makes every series that a limit can add to. Prometheus sees no
// increase in a series that first appears with its first burst already counted.
func (c *Collector) startSeries(s series) {
	c.mu.RLock()
	started := c.started[s]
	c.mu.RUnlock()
	if started {
		return
	}
	start := func(name string, outcomes ...string) {
		for _, outcome := range outcomes {
			c.decisions.WithLabelValues(s.limiter, name, outcome)
		}
	}
	c.storeErrors.WithLabelValues(s.limiter)
	c.delay.WithLabelValues(s.limiter)
	start("", "allowed", "refused", "error", "degraded") // for decisions without a binding limit
	if s.shadow {
		start(s.limit, "would-refuse")
	} else {
		start(s.limit, "allowed", "delayed", "refused", "degraded")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started[s] = true
}

// Watch reports a store's keys and evictions under name, in place of any store
// that had that name.
func (c *Collector) Watch(name string, store *core.MemoryStore) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stores[strings.ToValidUTF8(name, "?")] = store
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	c.decisions.Describe(ch)
	c.storeErrors.Describe(ch)
	c.delay.Describe(ch)
	c.storeTime.Describe(ch)
	ch <- c.keys
	ch <- c.evictions
	for _, m := range c.gateMetrics {
		ch <- m.desc
	}
	for _, m := range c.fallbackMetrics {
		ch <- m.desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	c.decisions.Collect(ch)
	c.storeErrors.Collect(ch)
	c.delay.Collect(ch)
	c.storeTime.Collect(ch)
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name, store := range c.stores {
		stats := store.Stats()
		ch <- prometheus.MustNewConstMetric(c.keys, prometheus.GaugeValue, float64(stats.Keys), name)
		ch <- prometheus.MustNewConstMetric(c.evictions, prometheus.CounterValue, float64(stats.Evictions), name)
	}
	for name, gate := range c.gates {
		collect(ch, c.gateMetrics, name, gate.Stats())
	}
	for name, stats := range c.fallbacks {
		collect(ch, c.fallbackMetrics, name, stats())
	}
}
