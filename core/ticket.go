package core

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// Ticket is a decision whose cost can still be corrected, and which holds its request's
// permits under [InFlight] limits. It is safe for concurrent use, and may outlive its request.
type Ticket struct {
	backend    *backend
	queues     waker
	owner      memory.Owner
	decision   Decision
	plan       *plan   // the one that decided; nil if the request was let in without being counted
	lease      *lease  // nil if it holds no permit
	holding    *Ticket // its AdmitOptions.Holding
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

// newTicket records what the verdict charged, and holds its permits.
func (b *backend) newTicket(req *request, v *verdict, queues waker) *Ticket {
	o := req.owner.Clone()
	t := &Ticket{backend: b, queues: queues, owner: o, decision: v.Decision, plan: v.by}
	if v.by != nil {
		t.blockedFor, t.counters = v.blocks.Wait(), slices.Grow(t.room[:0], len(b.rules))[:len(b.rules)]
	}
	for i := range t.counters {
		c, r, out := &t.counters[i], &v.by.rules[i], &v.outcomes[i]
		c.used, c.resetAfter, c.receipts = out.Used, out.ResetAfter, c.first[:0]
		// Under a shadow limit that refuses, the request would not have run.
		if c.open = v.Allowed && !r.InFlight && !r.refuses(req.cost, out); c.open {
			c.record(v.receipt(i))
		}
	}
	if v.Allowed && b.leases {
		t.lease = b.newLease(o, v, queues)
	}
	if t.lease != nil {
		t.lease.cleanup = runtime.AddCleanup(t, func(s *lease) { s.dropped.Store(true) }, t.lease)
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

// Release frees the request's permits under [InFlight] limits, and changes no cost. It is
// safe to repeat, and does nothing for a nil ticket, or for one that holds no permit.
//
// The first call returns once the store has answered. If the store fails, the permits come back
// by themselves within about 15 s. So do those of a ticket that is garbage collected without Release.
func (t *Ticket) Release() {
	if t != nil && t.lease != nil {
		t.lease.release()
	}
}

// hasPermit reports whether the ticket, or one that it was admitted with, still holds a permit that will do for a limit.
func (t *Ticket) hasPermit(outages *outages, o memory.Owner, limit *rule) bool {
	if t == nil {
		return false
	}
	if t.lease != nil && t.backend.outages == outages && t.owner == o && t.lease.isHeld() {
		for i, held := range t.backend.rules {
			sameCounter := t.lease.rules>>i&1 == 1 && held.Name == limit.Name && held.PerMember == limit.PerMember
			if sameCounter && held.Capacity <= limit.Capacity && (!held.Shadow || limit.Shadow) {
				return true
			}
		}
	}
	return t.holding.hasPermit(outages, o, limit)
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
// to a later window, to a token bucket only what would not have refilled by now, and to a leaky
// bucket only from the last in its queue. Only a cost of 0 gives back a [Limit.PerRequest] unit.
// No cost frees an [InFlight] permit.
//
// Under [FailLocal], a change that the store has missed is written back later, and is no error. In the other modes,
// or if the store may have made the change all the same, the error wraps [ErrUnavailable]. It is safe to call
// Settle again: it never repeats a change that may have reached the store, and never gives back a charge that may not have.
// So a nil from such a second call does not say that the first has arrived.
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
	err := t.adjustFully(ctx, cost)
	if err == nil {
		t.cost = cost
	}
	return err
}

func (t *Ticket) refundQuotas(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.counters {
		t.counters[i].waived = t.plan.rules[i].isQuota()
	}
	_ = t.adjustFully(ctx, sameCost) // If it fails, the cost merely stays spent.
}

// sameCost changes only the accounts that are waived.
const sameCost = -1

func (t *Ticket) adjustFully(ctx context.Context, cost int64) error {
	for {
		again, err := t.adjust(ctx, cost)
		if err != nil {
			return unavailable(err)
		}
		if !again {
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
	if err = t.backend.settle(ctx, t.owner, changes, t.decision.Degraded); errors.Is(err, ErrUnavailable) {
		return false, err // it was not carried out
	}
	refunded := false
	for i, c := range changes {
		c.final = err != nil && c.units > 0 && c.debt == nil
		t.counters[i].record(c)
		refunded = refunded || c.units < 0
	}
	if refunded {
		t.queues.Wake(t.owner.Key, t.owner.Member, err == nil)
	}
	return refunded, err
}

// Refund is a request's claim to have its quotas back, should the server shed it. Those are the
// calendar limits, and any whose period is an hour or more. It is safe for concurrent use.
type Refund struct {
	ticket *Ticket // if the request has one; otherwise the other fields are set

	// Every request under a quota makes one of these, so counters in memory do without a ticket's size.
	plan    *plan
	queues  waker
	owner   memory.Owner
	changes []receipt
	first   [1]receipt // where changes begins, which spares an allocation
	done    atomic.Bool
}

func (p *plan) newRefund(o memory.Owner, out []memory.Outcome, queues waker) *Refund {
	r := &Refund{plan: p, queues: queues, owner: o.Clone()}
	r.changes = slices.Grow(r.first[:0], len(p.rules))[:len(p.rules)]
	for i := range r.changes {
		if p.rules[i].isQuota() {
			r.changes[i] = receipt{units: -out[i].Charged, mark: Mark(out[i].Mark)}
		}
	}
	return r
}

// Apply gives the quotas back, once and for good: no later [Ticket.Settle] charges them again. Rates keep their
// cost, so that a flood is still refused. A store that fails is dealt with as by Settle, and may leave them spent.
func (r *Refund) Apply(ctx context.Context) {
	switch {
	case r == nil || r.done.Swap(true):
	case r.ticket != nil:
		r.ticket.refundQuotas(ctx)
	case r.plan != nil:
		r.plan.adjustInMemory(r.owner, r.changes)
		r.queues.Wake(r.owner.Key, r.owner.Member, true)
	}
}

// account is what a ticket has charged to one counter.
type account struct {
	open     bool      // the request's cost counts here
	waived   bool      // but it is 0, whatever the ticket's
	receipts []receipt // oldest first; they may lie in different windows

	first [1]receipt // where receipts begins, which spares an allocation
}

// next returns the change that brings the account nearer to cost. It has no
// units once the account is there.
func (a *account) next(r *rule, cost int64) receipt {
	if a.waived {
		cost = 0
	}
	if !a.open || cost == sameCost {
		return receipt{}
	}
	if r.perRequest {
		cost = min(cost, 1)
	}
	for _, r := range a.receipts {
		cost -= r.units
	}
	for cost < 0 {
		last := a.receipts[len(a.receipts)-1]
		units := max(cost, -last.units)
		if last.units = units; !last.final {
			return last
		}
		// It is only struck off the account. In the store, its refund could free units that other requests spent.
		a.record(receipt{units: units, final: true})
		cost -= units
	}
	return receipt{units: cost}
}

// record notes a charge or, with negative units, a refund from the last receipt.
func (a *account) record(r receipt) {
	if r.units < 0 {
		last := len(a.receipts) - 1
		r.units, a.receipts = r.units+a.receipts[last].units, a.receipts[:last]
	}
	if r.units > 0 {
		a.receipts = append(a.receipts, r)
	}
}
