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
// refusals, blocks, and a leaky bucket's Delay, which the Decision still reports.
// It starts no ban.
//
// If the wait would outlast ctx's deadline it returns at once, having spent
// nothing, with an error that wraps [context.DeadlineExceeded]. If ctx ends
// during a Delay, the cost is given back as [Ticket.Settle] would.
//
// Callers who wait out a refusal are not served in order; a leaky bucket's are.
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64) (d Decision, err error) {
	// A ticket is needed only to give a place in the queue back.
	err = l.wait(ctx, key, &request{cost: cost, wantTicket: l.plan.paces && ctx.Done() != nil}, &d)
	return d, err
}

// WaitReserve is [Limiter.WaitN] for a cost that is an estimate: the ticket can be
// settled once the true cost is known. With an error, the ticket is nil.
func (l *Limiter) WaitReserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	req := request{cost: cost, wantTicket: true}
	if err := l.wait(ctx, key, &req, new(Decision)); err != nil {
		return nil, err
	}
	return req.ticket, nil
}

func (l *Limiter) wait(ctx context.Context, key string, req *request, d *Decision) error {
	if l.patient != nil {
		l = l.patient.Member(l.member)
	}
	elapsed, err := l.awaitRoom(ctx, key, req, d)
	l.report(ctx, key, req, d, err, elapsed)
	if err != nil {
		return err
	}
	if err := sleep.For(ctx, d.Delay); err != nil {
		_ = req.ticket.Settle(ctx, 0) // if it fails, the place merely goes unused
		*d = Decision{}
		return err
	}
	return nil
}

// awaitRoom asks until req is admitted, and returns how long the last try took.
func (l *Limiter) awaitRoom(ctx context.Context, key string, req *request, d *Decision) (elapsed time.Duration, err error) {
	for err = ctx.Err(); err == nil; err = sleep.For(ctx, d.nextTry()) {
		*req = request{cost: req.cost, maxDelay: l.maxDelay(ctx), wantTicket: req.wantTicket}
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

// nextTry returns how long a waiting caller sleeps. A block can be long, and Reset can
// lift it, so during one the caller asks again every second.
func (d *Decision) nextTry() time.Duration {
	if d.Blocked {
		return min(d.RetryAfter, time.Second)
	}
	return d.RetryAfter
}
