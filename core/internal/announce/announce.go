// Package announce tells an observer which limits a plan has, in the context of the
// plan's first event. Package prommetrics starts their series at 0 then. The list is
// not in core.Event, since programs compare events with literals of their own.
package announce

import "context"

// Limit is one of a plan's limits.
type Limit struct {
	Name   string
	Shadow bool
	Paces  bool // it can delay a request
}

type key struct{}

// With returns a context that announces the limits.
func With(ctx context.Context, limits []Limit) context.Context {
	return context.WithValue(ctx, key{}, limits)
}

// From returns the limits that ctx announces, if any.
func From(ctx context.Context) []Limit {
	limits, _ := ctx.Value(key{}).([]Limit)
	return limits
}
