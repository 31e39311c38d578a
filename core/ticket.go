package core

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Reserve is [Limiter.AllowN] for a cost that is an estimate: the ticket holds
// the decision, and can be settled once the true cost is known. A ticket that
// is never settled keeps its estimate. With an error, the ticket is nil.
func (l *Limiter) Reserve(ctx context.Context, key string, cost int64) (*Ticket, error) {
	req := request{cost: cost, maxDelay: anyDelay, wantTicket: true}
	err := l.decide(ctx, key, &req, new(Decision))
	return req.ticket, err
}

// Ticket is a decision whose cost can still be corrected. It is safe for
// concurrent use, and may outlive its request.
type Ticket struct {
	limiter  string
	key      string
	member   string
	decision Decision
	usage    []Usage
	store    Store // the one that admitted

	mu       sync.Mutex
	accounts []account // none if nothing was counted
	settled  bool
	cost     int64 // as last settled
}

// account is what a ticket has charged to one counter.
type account struct {
	rule     *rule
	receipts []receipt // oldest first; they may lie in different windows
}

type receipt struct {
	units int64
	mark  Mark
	lost  bool // the store failed, and may never have charged it
}

func (l *Limiter) newTicket(key string, d *Decision) *Ticket {
	return &Ticket{limiter: l.family.name, key: strings.Clone(key), member: strings.Clone(l.member), decision: *d}
}

// open records what the plan's store said, and what it charged for the decision.
func (t *Ticket) open(p *plan, cost int64, a *answer) *Ticket {
	if t.usage = a.usage(p.rules); !t.decision.Allowed {
		return t
	}
	t.store = p.store
	for i := range p.rules {
		// Under a shadow limit that refuses, the request would not have run.
		if o := &a.outcomes[i]; !p.rules[i].refuses(cost, o) {
			opened := account{rule: &p.rules[i]}
			opened.record(receipt{units: o.Charged, mark: Mark(o.Mark)})
			t.accounts = append(t.accounts, opened)
		}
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
	return t.key
}

// Member returns the member as it was counted, for [Limiter.Member]; "" for a nil
// ticket. It is safe to keep, and may be a secret.
func (t *Ticket) Member() string {
	if t == nil {
		return ""
	}
	return t.member
}

// Usage returns where the decision left each limit, in order, even if it was a
// refusal. It asks the store nothing, and Settle does not change it. It is nil for
// a nil ticket, and if the request was let in without being counted.
func (t *Ticket) Usage() []Usage {
	if t == nil {
		return nil
	}
	return slices.Clone(t.usage)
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
	ctx, cost = context.WithoutCancel(ctx), min(cost, algorithm.MaxUsed)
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
	step := Step{Limiter: t.limiter, Key: t.key, Member: t.member}
	var due []*account
	for i := range t.accounts {
		if charge := t.accounts[i].next(cost); charge.Cost != 0 {
			step.Charges, due = append(step.Charges, charge), append(due, &t.accounts[i])
		}
	}
	if len(due) == 0 {
		return false, nil
	}
	result, err := run(ctx, t.store.Adjust, step)
	if errors.Is(err, ErrUnavailable) {
		return false, err // it was not carried out
	}
	for i, a := range due {
		units, mark := step.Charges[i].Cost, step.Charges[i].Mark
		if err == nil {
			mark = result.Outcomes[i].Mark
			units = min(units, result.Outcomes[i].Charged)
		}
		a.record(receipt{units, mark, err != nil && units > 0})
		again = again || units < 0
	}
	return again, err
}

// next returns the charge or refund that brings the account nearer to cost. Its
// Cost is 0 once the account is there.
func (a *account) next(cost int64) Charge {
	if a.rule.perRequest {
		cost = min(cost, 1)
	}
	for _, r := range a.receipts {
		cost -= r.units
	}
	for cost < 0 {
		last := a.receipts[len(a.receipts)-1]
		units := max(cost, -last.units)
		if !last.lost {
			return Charge{Rule: a.rule.Rule, Cost: units, Mark: last.mark}
		}
		// A charge that may never have arrived is only struck off the account. Sent
		// to the store, its refund could free units that other requests spent.
		a.record(receipt{units: units, lost: true})
		cost -= units
	}
	return Charge{Rule: a.rule.Rule, Cost: cost}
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
