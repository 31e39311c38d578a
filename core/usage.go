package core

import (
	"context"
	"time"
)

// Usage is where a key stands with one limit.
type Usage struct {
	Name       string
	Limit      int64 // the capacity
	Remaining  int64
	ResetAfter time.Duration // until all of it is back
	Shadow     bool
}

// Usage returns where key stands with each of the receiver's limits, in order.
// It spends nothing. If the store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Usage(ctx context.Context, key string) ([]Usage, error) {
	result, err := run(ctx, l.family.store.Peek, l.step(key))
	if err != nil {
		return nil, blame(ctx, err)
	}
	usage := make([]Usage, len(l.plan.rules))
	for i, o := range result.Outcomes {
		r := &l.plan.rules[i]
		usage[i] = Usage{Name: r.Name, Limit: r.Capacity, Remaining: o.Remaining, ResetAfter: o.ResetAfter, Shadow: r.Shadow}
	}
	return usage, nil
}

// Reset forgets what key has used of the receiver's limits, also in this
// process's [FailLocal] counters. If the store fails, the error wraps
// [ErrUnavailable].
func (l *Limiter) Reset(ctx context.Context, key string) error {
	step := l.step(key)
	if local := l.family.local; local != nil {
		_ = local.Reset(ctx, step) // memory cannot fail
	}
	if err := l.family.store.Reset(ctx, step); err != nil {
		return blame(ctx, err)
	}
	return nil
}
