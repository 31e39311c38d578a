package core

import (
	"context"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// receipt is units that were charged to a counter, and where. As a change that is yet to
// be made, it is a charge or, with negative units, a refund to that mark.
type receipt struct {
	units int64
	mark  Mark
	lost  bool // the store failed, and may never have charged it
}

// account is what a ticket has charged to one counter.
type account struct {
	open     bool      // the request's cost counts here
	receipts []receipt // oldest first; they may lie in different windows

	first [1]receipt // where receipts begins, which spares an allocation
}

// next returns the change that brings the account nearer to cost. It has no
// units once the account is there.
func (a *account) next(r *rule, cost int64) receipt {
	if !a.open {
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
		if !last.lost {
			return receipt{units: units, mark: last.mark}
		}
		// A charge that may never have arrived is only struck off the account. Sent
		// to the store, its refund could free units that other requests spent.
		a.record(receipt{units: units, lost: true})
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

// adjust makes a change to each rule's counter, in one step, even if ctx has ended. If it
// succeeds, it updates the changes: a charge has the units that were added and their mark,
// and a refund has the mark for the rest of its charge.
func (p *plan) adjust(ctx context.Context, o memory.Owner, changes []receipt) error {
	if p.memory != nil {
		p.adjustInMemory(o, changes)
		return nil
	}
	step := Step{Limiter: p.limiter, Key: o.Key, Member: o.Member}
	for i, c := range changes {
		if c.units != 0 {
			step.Charges = append(step.Charges, Charge{Rule: p.rules[i].Rule, Cost: c.units, Mark: c.mark})
		}
	}
	result, err := run(context.WithoutCancel(ctx), p.store.Adjust, step)
	if err != nil {
		return err
	}
	out := result.Outcomes
	for i := range changes {
		if c := &changes[i]; c.units != 0 {
			c.units, c.mark, out = min(c.units, out[0].Charged), out[0].Mark, out[1:]
		}
	}
	return nil
}

// adjustInMemory calls the counters directly, as takeFromMemory does.
func (p *plan) adjustInMemory(o memory.Owner, changes []receipt) {
	n := len(changes)
	costs, marks, out := make([]int64, maxLimits)[:n], make([]algorithm.Mark, maxLimits)[:n], make([]memory.Outcome, maxLimits)[:n]
	for i, c := range changes {
		costs[i], marks[i] = c.units, algorithm.Mark(c.mark)
	}
	p.memory.Adjust(o, costs, marks, out)
	for i := range changes {
		changes[i].units, changes[i].mark = min(costs[i], out[i].Charged), Mark(out[i].Mark)
	}
}
