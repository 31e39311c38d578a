package prommetrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"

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
		if strings.HasPrefix(line, "sluice_decisions_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// sluice_decisions_total{limit="1h",limiter="api",outcome="allowed"} 2
	// sluice_decisions_total{limit="1h",limiter="api",outcome="refused"} 1
}
