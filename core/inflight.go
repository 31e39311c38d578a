package core

import (
	"context"
	"errors"
	"time"
)

// askAgainIn is the RetryAfter and the ResetAfter of an InFlight limit. Nobody knows when a
// request will end, and the store's own figures only say when its lease would lapse.
const askAgainIn = time.Second

// A reply can reach its client a moment before the handler returns and the place is
// released. So that the client's next request is not refused, middleware waits for a place. It
// waits longer by a few round trips, since a renewal or a Settle can come before the release.
const (
	grace      = 25 * time.Millisecond
	graceTrips = 3
)

var errNoTicket = errors.New("sluice: the limiter has an InFlight limit, whose place Allow and Wait could not release: " +
	"use Reserve or WaitReserve, and Release the ticket")

// InFlight lets a key have at most n requests running, on all replicas together. A request
// takes one place whatever its cost, and holds it until [Ticket.Release]. Middleware releases
// by itself. [Limiter.Allow] and [Limiter.Wait] give no ticket, and so return an error.
//
// A refusal has a RetryAfter of 1 s, which is advice and not a promise. The places of a
// replica that dies come back within about 15 s. The default name is "inflight". A burst,
// a ban and [Limit.PerRequest] are errors.
func InFlight(n int64) Limit { return Limit{kind: KindSliding, n: n, per: leaseTime, inFlight: true} }

// hideLeases puts askAgainIn in place of the times that the store gave for each InFlight rule.
func (a *answer) hideLeases(rules []rule) {
	for i := range rules {
		r, o := &rules[i], &a.outcomes[i]
		if !r.InFlight {
			continue
		}
		// A store also reports a block as a Wait, but that is in a.blocks too.
		full := o.Wait > 0 && r.remaining(o.Outcome) == 0
		o.Wait, o.NextAfter, o.ResetAfter = 0, 0, 0
		if full {
			o.Wait = askAgainIn
		}
		if o.Used > 0 {
			o.ResetAfter = askAgainIn
		}
	}
}

// concludeWithPlaces is conclude for a plan that has an InFlight rule.
func (req *request) concludeWithPlaces(rules []rule, d *Decision, a *answer) {
	a.hideLeases(rules)
	if req.queue = d.conclude(rules, req.cost, a); d.Allowed {
		d.describeARate(rules, a)
		return
	}
	req.sureWait = a.blocks.Wait()
	for i := range rules {
		if r := &rules[i]; !r.Shadow && !r.InFlight {
			req.sureWait = max(req.sureWait, a.outcomes[i].Wait)
		}
	}
}

// describeARate makes the tightest rate the binding limit, if there is one. A client paces
// itself by the units that are left, and would slow down for nothing if they were places.
func (d *Decision) describeARate(rules []rule, a *answer) {
	found := false
	for i := range rules {
		if r, o := &rules[i], a.outcomes[i].Outcome; !r.Shadow && !r.InFlight && (!found || d.isLooserThan(r, o)) {
			found = true
			d.describe(r, o)
		}
	}
}

// decideWithGrace is decide for middleware.
func (l *Limiter) decideWithGrace(ctx context.Context, key string, req *request, d *Decision) error {
	var w *waiter
	defer func() { w.leave() }()
	var end time.Time
	for {
		start := time.Now()
		elapsed, err := l.timedTake(ctx, key, req, d)
		lacksOnlyAPlace := err == nil && !d.Allowed && req.sureWait == 0
		if lacksOnlyAPlace && w == nil {
			w, end = l.family.waiters.orNew(w), start.Add(grace)
			if !d.Degraded { // How long a store took to fail says nothing of a round trip.
				end = end.Add(graceTrips * time.Since(start))
			}
		}
		if lacksOnlyAPlace && start.Before(end) {
			if l.standInLine(w, key, req, d); w.sleep(ctx, time.Until(end)) == nil {
				// A store that has failed this request is not asked again so soon.
				req.failure = req.storeErr
				req.answered, *d = answered{}, Decision{}
				continue
			}
		}
		l.report(ctx, key, req, d, err, elapsed)
		return err
	}
}
