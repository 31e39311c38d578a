package core

import (
	"context"
	"fmt"
	"slices"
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
// A refund or [Limiter.Reset] ends the wait early: at once if it is made through this limiter
// or its plans, and within a second if another replica makes it. Callers who wait out a
// refusal are not served in order; a leaky bucket's are.
//
// Under an [InFlight] limit it is always an error: use [Limiter.WaitReserve].
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64) (d Decision, err error) {
	// A ticket is needed only to give a place in the queue back.
	err = l.wait(ctx, key, &request{cost: cost, wantTicket: l.plan.paces && ctx.Done() != nil}, &d)
	return d, err
}

// WaitReserve is [Limiter.WaitN] with a ticket, as [Limiter.Reserve] gives. With an error, the
// ticket is nil.
//
// For a place under an [InFlight] limit it waits until ctx ends, since one may be released at
// any moment. On each replica, places go to those who wait roughly in order of arrival. So a
// caller that joins others is checked against its other limits only when its turn comes.
func (l *Limiter) WaitReserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	req := request{cost: cost, wantTicket: true, canRelease: true}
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
		req.ticket.Release()
		*d = Decision{}
		return err
	}
	return nil
}

// awaitRoom asks until req is admitted, and returns how long the last try took.
func (l *Limiter) awaitRoom(ctx context.Context, key string, req *request, d *Decision) (elapsed time.Duration, err error) {
	var w *waiter
	defer func() { w.leave() }()
	if err = ctx.Err(); err == nil && l.plan.leases && req.canRelease && l.plan.holds(req.cost) {
		// A caller that has just released a place would otherwise take it again, ahead of all who wait.
		if at, ok := l.family.waiters.lineForPlaces(l.owner(key), l.plan.rules, req.cost); ok {
			w = l.family.waiters.orNew(w)
			w.stand(at)
			err = w.sleep(ctx, forever)
		}
	}
	var promised time.Time // when the store's RetryAfter ends
	var pause time.Duration
	for ; err == nil; err = w.sleep(ctx, pause) {
		if w != nil && !l.lookFirst(ctx, key, w, req) {
			pause = w.pauseUntil(promised)
			continue
		}
		// While the store's last refusal holds, a try only asks whether something has come
		// back. An outage must then neither let the caller in nor end its wait.
		req.storeOnly = w != nil && (time.Now().Before(promised) || w.isKnownFull())
		req.maxDelay, req.answered, *d = l.maxDelay(ctx), answered{}, Decision{}
		elapsed, err = l.timedTake(ctx, key, req, d)
		if err != nil && req.storeOnly {
			w.noteStore(true)
			pause = w.pauseUntil(promised)
			continue
		}
		if err != nil || d.Allowed {
			return elapsed, err
		}
		if wait := max(req.sureWait, req.queue); wait > timeLeft(ctx) {
			return elapsed, fmt.Errorf("sluice: a wait of %v would outlast the deadline: %w", wait, context.DeadlineExceeded)
		}
		w = l.family.waiters.orNew(w)
		pause = l.standInLine(w, key, req, d)
		if !d.Degraded {
			promised, w.quietUntil = time.Now().Add(req.sureWait), time.Time{}
		}
	}
	return elapsed, err
}

// standInLine puts a caller whom d refused in the line for what it lacks. It returns how
// long the caller should sleep if nothing wakes it.
func (l *Limiter) standInLine(w *waiter, key string, req *request, d *Decision) (pause time.Duration) {
	var lacks *rule
	if pause = req.blockedFor; !d.Blocked {
		pause, lacks = d.RetryAfter, &l.plan.rules[slices.IndexFunc(l.plan.rules, func(r rule) bool { return r.Name == d.Name })]
	}
	at := w.all.spotFor(l.owner(key), l.plan.rules, lacks, req.cost)
	switch {
	case at.lack.InFlight:
		w.stand(at)
		pause = forever
	case w.spot.lack.InFlight && !d.Blocked && !lacks.PerMember && pause <= askAgainIn && w.isCheapest():
		// It keeps its turn for a place, since the same rate would refuse all who are behind it.
	default:
		at.lack.inShare = d.Degraded
		w.stand(at)
	}
	w.noteStore(d.Degraded)
	return pause
}
