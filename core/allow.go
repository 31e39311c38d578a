package core

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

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
	p := l.single
	if p == nil || !p.holds(cost) {
		return l.allowOtherwise(ctx, key, cost, d)
	}
	out, _, blocked := p.memory.TakeOne(key, cost)
	if d.describe(&p.rules[0], out); blocked > 0 {
		d.block(blocked)
	}
	return nil
}

func (l *Limiter) allowOtherwise(ctx context.Context, key string, cost int64, d *Decision) error {
	if l.direct && l.plan.holds(cost) {
		l.decideDirectly(key, cost, d, nil)
		return nil
	}
	var r result
	err := l.decide(ctx, &request{owner: l.owner(key), cost: cost, Terms: memory.Terms{MaxDelay: anyDelay}}, &r)
	*d = r.Decision
	return err
}

// decideDirectly decides a request that needs nothing but the counters in memory. If it
// admits the request, it sets any refund.
func (l *Limiter) decideDirectly(key string, cost int64, d *Decision, refund **Refund) (at int64, nextAfter time.Duration) {
	p := l.plan.plan
	var out []memory.Outcome
	if len(p.rules) <= 2 { // Slices of a fixed size stay on the stack, and small ones are quicker to clear.
		out = make([]memory.Outcome, 2)
	} else {
		out = make([]memory.Outcome, maxLimits)
	}
	at, blocks := p.takeInMemory(l.owner(key), cost, memory.Terms{MaxDelay: anyDelay}, out)
	if d.conclude(p.rules, cost, out, blocks.Wait()); d.Allowed && refund != nil {
		*refund = p.newRefund(l.owner(key), out, &l.plan.queues.refused)
	}
	return at, d.nextAfter(p.rules, out)
}

// Reserve is [Limiter.AllowN] with a ticket, which holds the decision. If the cost is an
// estimate, settle the ticket once the true cost is known; otherwise it keeps its estimate.
// With an error, the ticket is nil.
//
// Under an [InFlight] limit, call [Ticket.Release] when the work is done. There, Reserve waits
// for the store's answer even if ctx ends meanwhile, since a permit would otherwise be lost.
func (l *Limiter) Reserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	req := request{owner: l.owner(key), cost: cost, Terms: memory.Terms{MaxDelay: anyDelay}, wantsTicket: true, canRelease: true}
	var r result
	err := l.decide(ctx, &req, &r)
	return r.ticket, err
}

func (l *Limiter) decide(ctx context.Context, req *request, r *result) error {
	req.timed = l.family.observe != nil
	err := l.plan.check(req)
	if err == nil {
		err = l.plan.try(ctx, req, r, retry{})
	}
	l.report(ctx, req, r, err)
	return err
}

// Wait is WaitN with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) (Decision, error) {
	return l.WaitN(ctx, key, 1)
}

// WaitN blocks until key may go on, having spent cost units: it waits out
// refusals, blocks, and a leaky bucket's Delay, which the Decision still reports.
// It starts no ban.
//
// On each replica, callers with the same key, member and limits are served in order of
// arrival. So cheaper ones wait behind a costly one, and cannot starve it.
//
// If the wait is known to outlast ctx's deadline it returns at once, having spent
// nothing, with an error that wraps [context.DeadlineExceeded]. If ctx ends
// during a Delay, the cost is given back, and those behind move up.
//
// A refund or [Limiter.Reset] ends the wait early: at once if it is made through this limiter
// or its plans, and at the next poll, normally within a second, if another replica makes it.
//
// Under an [InFlight] limit it is always an error: use [Limiter.WaitReserve].
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64) (Decision, error) {
	var r result
	err := l.wait(ctx, &request{owner: l.owner(key), cost: cost}, &r)
	return r.Decision, err
}

// WaitReserve is [Limiter.WaitN] with a ticket, as [Limiter.Reserve] gives. With an error, the
// ticket is nil.
//
// For a permit under an [InFlight] limit it waits until ctx ends, since one may be released at any moment.
func (l *Limiter) WaitReserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	var r result
	if err := l.wait(ctx, &request{owner: l.owner(key), cost: cost, wantsTicket: true, canRelease: true}, &r); err != nil {
		return nil, err
	}
	return r.ticket, nil
}

func (l *Limiter) wait(ctx context.Context, req *request, r *result) error {
	req.Terms, req.timed = memory.Terms{MaxDelay: anyDelay, NoBan: true}, l.family.observe != nil
	req.meetsDeadline, req.takesTurn = true, true
	err := cmp.Or(ctx.Err(), l.plan.check(req))
	if err == nil {
		err = l.plan.awaitRoom(ctx, req, r)
	}
	if l.report(ctx, req, r, err); err != nil || r.turn == nil {
		return err
	}
	if r.ticket == nil && ctx.Done() != nil { // Only a ticket can give the other limits their cost back.
		r.ticket = l.plan.newTicket(req, &r.verdict, &l.plan.queues.refused)
	}
	if err := l.plan.awaitTurn(req, r); err != nil {
		_ = r.ticket.Settle(ctx, 0) // If it fails, the cost merely stays spent.
		r.Decision = Decision{}
		return err
	}
	return nil
}

// AdmitOptions are the options of [Limiter.Admit].
type AdmitOptions struct {
	Ticket bool         // return a ticket, as Reserve does
	Logger *slog.Logger // if not nil, is told of outages in place of Config.Logger

	// MaxDelay, if positive, is the longest Delay that the caller can wait out.
	MaxDelay time.Duration

	// Wait makes Admit wait out the Delay, so that a request that gives up meanwhile passes its turn on.
	// That one gets ctx's error with its Admission. Its permits are released, and its other limits
	// stay spent, or leaving would be a way to try for free.
	Wait bool

	// Refund asks for [Admission.Refund].
	Refund bool

	// Holding is a ticket that the same request has from this limiter or one of its plans, for the same key and member; any other is
	// ignored. Its permits, and those that it was itself admitted with, serve for InFlight limits of the same names that are no stricter.
	// So the request does not wait for itself. Other limits are charged again. If there are none, the Admission has no ticket.
	Holding *Ticket
}

// Admission is the answer of [Limiter.Admit].
type Admission struct {
	Decision
	At     time.Time // the store's clock, which the Decision's spans count from
	Ticket *Ticket   // if asked for, or admitted under an InFlight limit; then it must be released

	// NextAfter is set when an admitted request leaves nothing Remaining. It is how long
	// it will be until the next request can have a unit, which is often before ResetAfter.
	NextAfter time.Duration

	// Refund is set if it was asked for, and a quota has counted the request.
	Refund *Refund
}

// Admit is AllowN for middleware, which will wait out the Delay: it also
// refuses, spending nothing, a request whose Delay would outlast ctx's deadline
// or opts.MaxDelay.
//
// A request that lacks only a permit under an [InFlight] limit waits for one for 25 ms and three round trips,
// since its client may have had the last reply a moment before that request's handler returned.
func (l *Limiter) Admit(ctx context.Context, key string, cost int64, opts AdmitOptions) (a Admission, err error) {
	var at int64
	switch p := l.plan.plan; {
	case !l.direct || opts.Ticket || p.pace >= 0 || !p.holds(cost):
		err = l.admit(ctx, key, cost, &opts, &a)
		return a, err
	case opts.Refund && p.quotas:
		at, a.NextAfter = l.decideDirectly(key, cost, &a.Decision, &a.Refund)
	case l.single == nil || p.rules[0].Kind == KindSliding: // TakeOne cannot tell a sliding window's next unit.
		at, a.NextAfter = l.decideDirectly(key, cost, &a.Decision, nil)
	default:
		out, now, blocked := p.memory.TakeOne(key, cost)
		if a.describe(&p.rules[0], out); blocked > 0 {
			a.block(blocked)
		}
		if at = now; a.Remaining == 0 {
			a.NextAfter = a.nextAfter(p.rules, []memory.Outcome{{Outcome: out}})
		}
	}
	a.At = time.UnixMicro(at)
	return a, nil
}

func (l *Limiter) admit(ctx context.Context, key string, cost int64, opts *AdmitOptions, a *Admission) error {
	if opts.Holding != nil && cost >= 0 {
		if l = l.besides(opts.Holding, key); l == nil {
			a.Allowed, a.At = true, time.Now()
			return nil
		}
	}
	refundable := opts.Refund && l.plan.quotas
	req := request{
		owner: l.owner(key), cost: cost, Terms: memory.Terms{MaxDelay: anyDelay}, logger: opts.Logger, timed: l.family.observe != nil,
		wantsTicket: opts.Ticket || refundable, canRelease: true, meetsDeadline: true, takesTurn: opts.Wait,
	}
	if opts.MaxDelay > 0 {
		req.MaxDelay = opts.MaxDelay
	}
	var r result
	err := l.plan.check(&req)
	switch {
	case err != nil:
	case l.plan.leases:
		err = l.plan.tryWithGrace(ctx, &req, &r)
	default:
		err = l.plan.try(ctx, &req, &r, retry{})
	}
	if l.report(ctx, &req, &r, err); err != nil {
		return err
	}
	if r.turn != nil {
		err = l.plan.awaitTurn(&req, &r)
	}
	if a.Decision, a.At = r.Decision, time.UnixMicro(r.at); opts.Ticket || l.plan.leases && r.Allowed {
		if a.Ticket = r.ticket; a.Ticket != nil {
			a.Ticket.holding = opts.Holding
		}
	}
	if r.by != nil {
		a.NextAfter = r.nextAfter(r.by.rules, r.outcomes[:])
	}
	if refundable && r.by != nil && r.Allowed {
		a.Refund = &Refund{ticket: r.ticket}
	}
	return err
}

// report tells Config.Observe of a call's decision.
func (l *Limiter) report(ctx context.Context, req *request, r *result, err error) {
	if l.family.observe == nil {
		return
	}
	o := req.owner.Clone()
	e := Event{
		Limiter: l.family.name, Key: o.Key, Member: o.Member,
		Cost: req.cost, Decision: r.Decision, Err: cmp.Or(err, r.storeErr), Elapsed: r.elapsed,
	}
	if p := l.plan; (len(p.rules) > 1 || !p.enforces) && !p.announced.Load() && !p.announced.Swap(true) {
		e.newRules = new(p.describe())
	}
	if f := l.family; f.outages.fallback != nil && !f.announced.Load() && !f.announced.Swap(true) {
		e.newFallback = new(f.outages.fallback.stats)
	}
	l.family.observe(ctx, e)
}
