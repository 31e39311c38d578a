package recipes

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/prommetrics"
	"github.com/sluice/sluice/core/topkeys"
)

func TestEveryObserverSeesEveryDecision(t *testing.T) {
	var out strings.Builder
	logger, secret := slog.New(slog.NewTextHandler(&out, nil)), []byte("made up for this test")
	limits := []core.Limit{core.FixedWindow(1, time.Hour)}

	metrics, top, logRefusal := prommetrics.New(), topkeys.New(20), logRefusals(logger, secret)
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: limits,
		Observe: func(ctx context.Context, e core.Event) {
			metrics.Observe(ctx, e)
			top.Observe(ctx, e)
			logRefusal(ctx, e)
		},
	})

	for range 3 {
		_, err := limiter.Allow(t.Context(), "acme")
		require.NoError(t, err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)
	assert.Contains(t, serve(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), as("", "")).Body.String(),
		`sluice_decisions_total{limit="1h",limiter="api",outcome="refused"} 2`)
	require.Len(t, top.Top(), 1)
	assert.Equal(t, int64(2), top.Top()[0].Refused)
	assert.Contains(t, out.String(), "rate limited")
}
