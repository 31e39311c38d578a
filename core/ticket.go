package core

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// Reserve is [Limiter.AllowN] with a ticket, which holds the decision. If the cost is an
// estimate, settle the ticket once the true cost is known; otherwise it keeps its estimate.
// With an error, the ticket is nil.
//
// Under an [InFlight] limit, call [Ticket.Release] when the work is done. There, Reserve waits
// for the store's answer even if ctx ends meanwhile, since a place would otherwise be lost.
func (l *Limiter) Reserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	req := request{cost: cost, maxDelay: anyDelay, wantTicket: true, canRelease: true}
	err := l.decide(ctx, key, &req, new(Decision))
	return req.ticket, err
}

// Ticket is a decision whose cost can still be corrected, and which holds its request's
// places under [InFlight] limits. It is safe for concurrent use, and may outlive its request.
type Ticket struct {
	family     *family
	owner      memory.Owner
	decision   Decision
	plan       *plan  // the one that decided; nil if the request was let in without being counted
	lease      *lease // nil if it holds no place
	at         int64  // the decision's time by its store's clock, in Unix microseconds
	blockedFor time.Duration
	counters   []counter // one for each of the plan's rules

	mu      sync.Mutex // guards these, and the counters' accounts
	settled bool
	cost    int64 // as last settled

	room [2]counter // spares an allocation for most plans
}

// counter is where the decision left one counter, and what the ticket has charged to it.
type counter struct {
	used       int64
	resetAfter time.Duration
	account
}

// newTicket records what p's store said, and what it charged. Both p and a are nil if no store decided.
func (l *Limiter) newTicket(key string, cost int64, d *Decision, p *plan, a *answer) *Ticket {
	t := &Ticket{family: l.family, owner: memory.Owner{Key: strings.Clone(key), Member: strings.Clone(l.member)}, decision: *d, plan: p}
	if p != nil {
		t.at, t.blockedFor, t.counters = a.at, a.blocks.Wait(), slices.Grow(t.room[:0], len(p.rules))[:len(p.rules)]
	}
	for i := range t.counters {
		c, r, o := &t.counters[i], &p.rules[i], &a.outcomes[i]
		c.used, c.resetAfter, c.receipts = o.Used, o.ResetAfter, c.first[:0]
		// Under a shadow limit that refuses, the request would not have run.
		if c.open = d.Allowed && !r.InFlight && !r.refuses(cost, o); c.open {
			c.record(receipt{units: o.Charged, mark: Mark(o.Mark)})
		}
	}
	if d.Allowed && l.plan.leases {
		l.startLease(t, p, a)
	}
	return t
}

// Decision returns the decision as it was made; zero for a nil ticket.
func (t *Ticket) Decision() Decision {
	if t == nil {
		return Decision{}
	}
	return t.decision
}

// Key returns the key as it was counted, for [Limiter.Reset] and
// [Limiter.Usage]; "" for a nil ticket. It is safe to keep, and may be a secret.
func (t *Ticket) Key() string {
	if t == nil {
		return ""
	}
	return t.owner.Key
}

// Member returns the member as it was counted, for [Limiter.Member]; "" for a nil
// ticket. It is safe to keep, and may be a secret.
func (t *Ticket) Member() string {
	if t == nil {
		return ""
	}
	return t.owner.Member
}

// Usage returns where the decision left each limit, in order, even if it was a
// refusal. It asks the store nothing, and Settle does not change it. It is nil for
// a nil ticket, and if the request was let in without being counted.
func (t *Ticket) Usage() []Usage {
	if t == nil || t.plan == nil {
		return nil
	}
	usage := make([]Usage, len(t.counters))
	for i := range usage {
		usage[i] = t.plan.rules[i].usage(t.counters[i].used, t.counters[i].resetAfter, t.blockedFor)
	}
	return usage
}

// Release frees the request's places under [InFlight] limits, and changes no cost. It is
// safe to repeat, and does nothing for a nil ticket, or for one that holds no place.
//
// The first call returns once the store has answered. If the store fails, the places come back
// by themselves within about 15 s. So do those of a ticket that is garbage collected without Release.
func (t *Ticket) Release() {
	if t != nil && t.lease != nil {
		t.lease.release()
	}
}

// Settled reports whether Settle has been given a cost.
func (t *Ticket) Settled() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.settled
}

// Settle replaces an admitted request's cost with its true one. Repeating it
// with the same cost does nothing, nor does it do anything for a refused
// request; on a nil ticket it is an error. It works after ctx is cancelled.
//
// More is charged now, even past the limit. Less is given back, but never
// above the capacity, never to a later window, and to a leaky bucket only from
// the last in its queue. Only a cost of 0 gives back a [Limit.PerRequest] unit.
// No cost frees an [InFlight] place.
//
// If the store fails, the error wraps [ErrUnavailable]. It is safe to call
// Settle again: it never repeats a change that may have reached the store,
// and never gives back a charge that may not have.
func (t *Ticket) Settle(ctx context.Context, cost int64) error {
	if t == nil {
		return errors.New("sluice: Settle on a nil Ticket: the request was skipped, the middleware lacks KeepTicket, " +
			"or the ticket was fetched after the handler returned")
	}
	if cost < 0 {
		return negativeCost(cost)
	}
	cost = min(cost, algorithm.MaxUsed)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.settled && cost == t.cost {
		return nil
	}
	t.settled, t.cost = true, -1
	for {
		again, err := t.adjust(ctx, cost)
		if err != nil {
			return unavailable(err)
		}
		if !again {
			t.cost = cost
			return nil
		}
	}
}

// adjust moves every account one step towards cost. A refund takes a step for
// each receipt that it reaches into; again says that more may be due.
func (t *Ticket) adjust(ctx context.Context, cost int64) (again bool, err error) {
	changes, due := make([]receipt, maxLimits)[:len(t.counters)], false
	for i := range changes {
		changes[i] = t.counters[i].next(&t.plan.rules[i], cost)
		due = due || changes[i].units != 0
	}
	if !due {
		return false, nil
	}
	asked := t.family.asking()
	switch err = t.plan.adjust(ctx, t.owner, changes); {
	case errors.Is(err, ErrUnavailable):
		return false, err // it was not carried out
	case err == nil:
		t.hearSettled(asked, changes)
	}
	refunded := false
	for i, c := range changes {
		c.lost = err != nil && c.units > 0
		t.counters[i].record(c)
		refunded = refunded || c.units < 0
	}
	if refunded {
		t.family.waiters.freed(t.owner, err)
	}
	return refunded, err
}
