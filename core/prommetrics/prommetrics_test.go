package prommetrics_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

func scrape(metrics *prommetrics.Collector) string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics)
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	return page.Body.String()
}

func TestCollector(t *testing.T) {
	metrics := prommetrics.New()
	store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2, Now: testclock.New(time.Now()).Now})
	metrics.Watch("main", store)
	l := core.MustNew(core.Config{Name: "api", Store: store, Observe: metrics.Observe, Limits: []core.Limit{
		core.LeakyBucket(1, time.Second).WithBurst(2), core.FixedWindow(1, time.Hour).Shadow(),
	}})
	for _, cost := range []int64{1, 1, 1, -1} {
		_, _ = l.AllowN(t.Context(), "secret", cost)
	}
	_, _ = l.Allow(t.Context(), "another secret")
	metrics.Observe(t.Context(), core.Event{Limiter: "api", Err: core.ErrUnavailable, Decision: core.Decision{Name: "1s", Degraded: true}})

	page := scrape(metrics)
	for _, line := range []string{
		`sluice_decisions_total{limit="1s",limiter="api",outcome="allowed"} 2`,
		`sluice_decisions_total{limit="1s",limiter="api",outcome="delayed"} 1`,
		`sluice_decisions_total{limit="1s",limiter="api",outcome="refused"} 2`,
		`sluice_decisions_total{limit="1s",limiter="api",outcome="degraded"} 1`,
		`sluice_decisions_total{limit="1h-shadow",limiter="api",outcome="would-refuse"} 2`,
		`sluice_decisions_total{limit="",limiter="api",outcome="error"} 1`,
		`sluice_delay_seconds_sum{limiter="api"} 1`,
		`sluice_store_duration_seconds_count{limiter="api"} 6`,
		`sluice_store_keys{store="main"} 2`,
		`sluice_store_evictions_total{store="main"} 2`,
	} {
		assert.Contains(t, page, line+"\n")
	}
	assert.NotContains(t, page, "secret")
}

func ExampleCollector_WatchGate() {
	metrics, gate := prommetrics.New(), core.MustNewGate(core.GateConfig{Slots: 64})
	metrics.WatchGate("database", gate)
	release, _ := gate.Enter(context.Background(), "acme")
	defer release()

	for line := range strings.Lines(scrape(metrics)) {
		if strings.HasPrefix(line, "sluice_gate") {
			fmt.Print(line)
		}
	}
	// Output:
	// sluice_gate_admitted_total{gate="database"} 1
	// sluice_gate_running{gate="database"} 1
	// sluice_gate_shed_total{gate="database"} 0
	// sluice_gate_slots{gate="database"} 64
	// sluice_gate_waiting{gate="database"} 0
}

func Example() {
	metrics := prommetrics.New()
	limiter := core.MustNew(core.Config{
		Name:    "api",
		Limits:  []core.Limit{core.FixedWindow(2, time.Hour)},
		Observe: metrics.Observe,
	})
	for range 3 {
		_, _ = limiter.Allow(context.Background(), "acme")
	}

	for line := range strings.Lines(scrape(metrics)) {
		if strings.HasPrefix(line, "sluice_decisions_total") && !strings.HasSuffix(line, " 0\n") {
			fmt.Print(line)
		}
	}
	// Output:
	// sluice_decisions_total{limit="1h",limiter="api",outcome="allowed"} 2
	// sluice_decisions_total{limit="1h",limiter="api",outcome="refused"} 1
}

func TestSeriesStartAtZeroForEveryPlan(t *testing.T) {
	metrics := prommetrics.New()
	l := core.MustNew(core.Config{Name: "api", Observe: metrics.Observe, Limits: []core.Limit{
		core.FixedWindow(5, time.Minute), core.FixedWindow(50, time.Hour), core.Daily(9, nil).Shadow(),
	}})
	plan, err := l.Plan(core.LeakyBucket(1, time.Second))
	require.NoError(t, err)
	_, _ = l.Allow(t.Context(), "a")
	_, _ = plan.Allow(t.Context(), "a")

	page := scrape(metrics)
	for _, series := range [][2]string{
		{"1m", "refused"}, {"1h", "refused"}, {"1h", "degraded"}, {"", "degraded"}, {"", "error"}, {"day-shadow", "would-refuse"}, {"1s", "delayed"},
	} {
		assert.Contains(t, page, fmt.Sprintf(`sluice_decisions_total{limit=%q,limiter="api",outcome=%q} 0`, series[0], series[1]))
	}
	assert.Contains(t, page, `sluice_store_errors_total{limiter="api"} 0`)
}

// failing is a store whose decisions end in err.
type failing struct {
	core.Store
	err error
}

func (s *failing) Take(context.Context, core.Step) (core.Result, error) { return core.Result{}, s.err }

func TestOnlyTheStoreCausesStoreErrors(t *testing.T) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		metrics, store := prommetrics.New(), &failing{err: core.ErrBacklog}
		l := core.MustNew(core.Config{Name: "api", Store: store, OnStoreError: mode, Observe: metrics.Observe, Limits: []core.Limit{core.Daily(5, nil)}})
		_, _ = l.Allow(t.Context(), "has a backlog")
		store.err = errors.New("down")
		_, _ = l.AllowN(t.Context(), "costs too much", 6)
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		_, _ = l.Allow(gone, "hangs up")
		assert.Contains(t, scrape(metrics), `sluice_store_errors_total{limiter="api"} 0`, mode)
		_, _ = l.Allow(t.Context(), "a")
		assert.Contains(t, scrape(metrics), `sluice_store_errors_total{limiter="api"} 1`, mode)
	}
}

// down fails until it is told otherwise.
type down struct {
	failing
	isBack atomic.Bool
}

func (s *down) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	if !s.isBack.Load() {
		return core.Result{}, s.err
	}
	return s.Store.Peek(ctx, step)
}

func TestWhatIsOwedIsReportedWithoutASettingOrFurtherDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics, store := prommetrics.New(), &down{failing: failing{core.NewMemoryStore(core.MemoryConfig{}), core.ErrUnavailable}}
		l := core.MustNew(core.Config{Name: "api", Store: store, Replicas: 3, Observe: metrics.Observe, Limits: []core.Limit{core.Daily(90, nil)}})
		_, _ = l.AllowN(t.Context(), "a", 7)
		_, _ = l.AllowN(t.Context(), strings.Repeat("too long to owe", 5<<20), 2)
		for _, line := range []string{`sluice_replicas{limiter="api"} 3`, `sluice_owed_units{limiter="api"} 7`, `sluice_dropped_units_total{limiter="api"} 2`} {
			assert.Contains(t, scrape(metrics), line+"\n")
		}
		store.isBack.Store(true)
		require.NoError(t, l.Flush(t.Context()))
		assert.Contains(t, scrape(metrics), `sluice_owed_units{limiter="api"} 0`)
	})
}

func TestWatchedGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics, gate := prommetrics.New(), core.MustNewGate(core.GateConfig{Slots: 4, Queue: 2})
		metrics.WatchGate("db", core.MustNewGate(core.GateConfig{Slots: 100}))
		metrics.WatchGate("db", gate)
		release, _ := gate.Enter(t.Context(), "secret")
		release()
		for range 4 + 2 + 1 {
			go func() { _, _ = gate.Enter(t.Context(), "secret") }()
		}
		synctest.Wait()
		gate.SetSlots(3)

		page := scrape(metrics)
		for _, line := range []string{
			`sluice_gate_slots{gate="db"} 3`, `sluice_gate_running{gate="db"} 4`, `sluice_gate_waiting{gate="db"} 2`,
			`sluice_gate_admitted_total{gate="db"} 5`, `sluice_gate_shed_total{gate="db"} 1`, "# TYPE sluice_gate_shed_total counter",
		} {
			assert.Contains(t, page, line+"\n")
		}
		assert.NotContains(t, page, "secret")
	})
}
