package core

import (
	"context"
	"log/slog"
	"math"
	"time"
)

const anyDelay time.Duration = math.MaxInt64

// Allow is AllowN with a cost of 1.
func (l *Limiter) Allow(ctx context.Context, key string) (d Decision, err error) {
	err = l.allow(ctx, key, 1, &d)
	return d, err
}

// AllowN decides whether key may spend cost units now, and if so spends them.
// It never waits: under a leaky bucket the caller holds the request for
// [Decision.Delay], or uses [Limiter.WaitN].
//
// A cost of 0 spends nothing, but needs a unit left. The error is not nil for
// a negative cost, for [ErrCostTooHigh], for [ErrUnavailable] under
// [FailClosed] or with [ErrBacklog], and if ctx ends before the store has answered. A [MemoryStore] never waits,
// so it decides even if ctx has ended already; the Redis store then spends nothing.
// Under an [InFlight] limit it is always an error: use [Limiter.Reserve].
func (l *Limiter) AllowN(ctx context.Context, key string, cost int64) (d Decision, err error) {
	err = l.allow(ctx, key, cost, &d)
	return d, err
}

// allow goes straight to the counter if nothing else needs doing.
func (l *Limiter) allow(ctx context.Context, key string, cost int64, d *Decision) error {
	if p := l.plan; l.single && p.holds(cost) && l.family.observe == nil {
		if out, _, ok := p.memory.TakeOne(key, cost); ok {
			d.describe(&p.rules[0], out)
			return nil
		}
	}
	return l.decide(ctx, key, &request{cost: cost, maxDelay: anyDelay}, d)
}

// AdmitOptions are the options of [Limiter.Admit].
type AdmitOptions struct {
	Ticket bool         // return a ticket, as Reserve does
	Logger *slog.Logger // if not nil, is told of outages in place of Config.Logger

	// MaxDelay, if positive, is the longest Delay that the caller can wait out.
	MaxDelay time.Duration
}

// Admission is the answer of [Limiter.Admit].
type Admission struct {
	Decision
	At     time.Time // the store's clock, which the Decision's spans count from
	Ticket *Ticket   // if asked for, or admitted under an InFlight limit; then it must be released

	// NextAfter is set when an admitted request leaves nothing Remaining. It is how long
	// it will be until the next request can have a unit, which is often before ResetAfter.
	NextAfter time.Duration
}

// Admit is AllowN for middleware, which will wait out the Delay: it also
// refuses, spending nothing, a request whose Delay would outlast ctx's deadline
// or opts.MaxDelay.
//
// A request that lacks only a place under an [InFlight] limit waits for one for 25 ms and three round trips,
// since its client may have had the last reply a moment before that request's handler returned.
func (l *Limiter) Admit(ctx context.Context, key string, cost int64, opts AdmitOptions) (a Admission, err error) {
	req := request{cost: cost, maxDelay: l.maxDelay(ctx), wantTicket: opts.Ticket, canRelease: true, logger: opts.Logger}
	if opts.MaxDelay > 0 {
		req.maxDelay = min(req.maxDelay, opts.MaxDelay)
	}
	if l.plan.leases {
		err = l.decideWithGrace(ctx, key, &req, &a.Decision)
	} else {
		err = l.decide(ctx, key, &req, &a.Decision)
	}
	if err == nil {
		a.At, a.Ticket, a.NextAfter = time.UnixMicro(req.at), req.ticket, req.next
	}
	return a, err
}

// maxDelay returns the longest Delay that ends before ctx does.
func (l *Limiter) maxDelay(ctx context.Context) time.Duration {
	if !l.plan.paces {
		return anyDelay
	}
	return timeLeft(ctx)
}

// timeLeft returns the longest sleep that ends before ctx's deadline.
func timeLeft(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return anyDelay
	}
	return max(time.Until(deadline), 1) - 1
}
