package core

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/sleep"
)

// Wait is WaitN with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) (Decision, error) {
	return l.WaitN(ctx, key, 1)
}

// WaitN blocks until key may go on, having spent cost units: it waits out
// refusals and a leaky bucket's Delay, which the Decision still reports.
//
// If the wait would outlast ctx's deadline it returns at once, having spent
// nothing, with an error that wraps [context.DeadlineExceeded]. If ctx ends
// during a Delay, the cost is given back as [Ticket.Settle] would.
//
// Callers who wait out a refusal are not served in order; a leaky bucket's are.
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64) (Decision, error) {
	req, d := request{cost: cost}, Decision{}
	elapsed, err := l.awaitRoom(ctx, key, &req, &d)
	l.report(ctx, key, &req, &d, err, elapsed)
	if err != nil {
		return d, err
	}
	if err := sleep.For(ctx, d.Delay); err != nil {
		_ = req.ticket.Settle(ctx, 0) // if it fails, the place merely goes unused
		return Decision{}, err
	}
	return d, nil
}

// awaitRoom asks until req is admitted, and returns how long the last try took.
func (l *Limiter) awaitRoom(ctx context.Context, key string, req *request, d *Decision) (elapsed time.Duration, err error) {
	for err = ctx.Err(); err == nil; err = sleep.For(ctx, d.RetryAfter) {
		*req = request{cost: req.cost, maxDelay: l.maxDelay(ctx), wantTicket: l.plan.paces && ctx.Done() != nil}
		*d = Decision{}
		start := time.Now()
		err = l.take(ctx, key, req, d)
		elapsed = time.Since(start)
		if err != nil || d.Allowed {
			return elapsed, err
		}
		if wait := max(d.RetryAfter, req.queue); wait > timeLeft(ctx) {
			return elapsed, fmt.Errorf("sluice: a wait of %v would outlast the deadline: %w", wait, context.DeadlineExceeded)
		}
	}
	return elapsed, err
}
