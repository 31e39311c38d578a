// Package otel shows how to report a limiter's decisions to OpenTelemetry. It is code to
// copy, in a module of its own so that Sluice does not require OpenTelemetry.
package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/core"
)

// NewObserver returns a function for core.Config.Observe.
func NewObserver(meter metric.Meter) (func(context.Context, core.Event), error) {
	duration, err := meter.Float64Histogram("sluice.decision.duration", metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.00001, 0.0001, 0.001, 0.005, 0.025, 0.1, 1))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, e core.Event) {
		outcome := e.Outcome()
		outage := errors.Is(e.Err, core.ErrUnavailable) && !errors.Is(e.Err, core.ErrBacklog)
		attrs := []attribute.KeyValue{
			attribute.String("sluice.limiter", e.Limiter),
			attribute.String("sluice.limit", e.Decision.Name),
			attribute.String("sluice.outcome", outcome),
			attribute.String("sluice.shadowed", e.Decision.Shadowed),
			attribute.Bool("sluice.blocked", e.Decision.Blocked),
			attribute.Bool("sluice.degraded", e.Decision.Degraded),
			attribute.Bool("sluice.outage", outage),
		}
		duration.Record(ctx, e.Elapsed.Seconds(), metric.WithAttributes(attrs...))
		if outcome != "allowed" {
			trace.SpanFromContext(ctx).AddEvent("sluice."+outcome, trace.WithAttributes(attrs...))
		}
	}, nil
}
