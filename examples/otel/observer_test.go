package otel

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func TestDecisionsReachMetricsAndTheRequestsSpan(t *testing.T) {
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test")
	observe, err := NewObserver(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Meter("sluice"))
	require.NoError(t, err)
	limiter := core.MustNew(core.Config{Name: "api", Limits: []core.Limit{core.FixedWindow(2, time.Hour)}, Observe: observe})
	handler := nethttp.NewWithConfig(limiter, nethttp.Config{Key: keyfuncs.Query("key")})(http.NotFoundHandler())

	for range 3 {
		ctx, span := tracer.Start(t.Context(), "request")
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/?key=hidden", nil))
		span.End()
	}

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	counts := map[string]uint64{}
	for _, point := range collected.ScopeMetrics[0].Metrics[0].Data.(metricdata.Histogram[float64]).DataPoints {
		outcome, _ := point.Attributes.Value("sluice.outcome")
		counts[outcome.AsString()] = point.Count
		assert.NotContains(t, fmt.Sprint(point.Attributes.ToSlice()), "hidden")
	}
	assert.Equal(t, map[string]uint64{"allowed": 2, "refused": 1}, counts)

	assert.Empty(t, spans.Ended()[1].Events())
	events := spans.Ended()[2].Events()
	require.Len(t, events, 1)
	assert.Equal(t, "sluice.refused", events[0].Name)
	assert.Contains(t, events[0].Attributes, attribute.String("sluice.limit", "1h"))

	for i, err := range []error{core.ErrUnavailable, errors.Join(core.ErrUnavailable, core.ErrBacklog)} {
		ctx, span := tracer.Start(t.Context(), "request")
		observe(ctx, core.Event{Err: err})
		span.End()
		assert.Contains(t, spans.Ended()[3+i].Events()[0].Attributes, attribute.Bool("sluice.outage", i == 0))
	}
}
