package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/waiting"
	"github.com/sluice/sluice/core/internal/writeback"
)

// plan is a set of limits, checked and made ready for one store. Its methods are
// that store's steps, and leave a failure to their callers.
type plan struct {
	limiter string
	rules   []rule
	store   Store
	memory  *memory.Plan // if store is a MemoryStore: the way to it that allocates nothing

	maxCost  int64 // the highest cost that every enforced limit can hold
	enforces bool  // some limit is no shadow
	members  bool  // some limit is PerMember
	leases   bool  // some limit is InFlight
	quotas   bool  // some limit is a quota
	pace     int   // the index of the enforced leaky bucket, or -1

	announced atomic.Bool // an observer has been told of the rules
}

// request is what a caller asks for. An entry point makes it. The scheduler changes only its Terms and asked, and the backend only inDoubt.
type request struct {
	owner memory.Owner
	cost  int64
	memory.Terms
	asked   waiting.Asked
	inDoubt bool // the store may have counted one of its tries

	wantsTicket   bool
	canRelease    bool // the caller gets the ticket of a request that holds permits
	meetsDeadline bool // its Delay must end before its context does
	takesTurn     bool // it waits out its Delay in the leaky bucket's queue
	timed         bool // an observer will be told how long the decision took
	logger        *slog.Logger
}

// compile checks limits, each by itself and against the others.
func compile(limits []Limit) ([]rule, error) {
	if len(limits) < 1 || len(limits) > maxLimits {
		return nil, fmt.Errorf("sluice: a limiter needs 1 to %d limits, but has %d", maxLimits, len(limits))
	}
	rules := make([]rule, 0, len(limits))
	for _, limit := range limits {
		if err := limit.check(); err != nil {
			return nil, err
		}
		r := limit.rule()
		// Clients compare the names in headers without regard to case.
		if slices.ContainsFunc(rules, func(other rule) bool { return strings.EqualFold(other.Name, r.Name) }) {
			return nil, fmt.Errorf("sluice: limit %q: another limit is named %q too: tell them apart with Named", limit, r.Name)
		}
		if r.paces() && slices.ContainsFunc(rules, func(other rule) bool { return other.paces() }) {
			return nil, fmt.Errorf("sluice: limit %q: only one leaky bucket can set a limiter's pace: make the other a token bucket", limit)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func newPlan(limiter string, store Store, rules []rule) *plan {
	p := &plan{limiter: limiter, rules: rules, store: store, maxCost: math.MaxInt64, pace: -1}
	for i := range rules {
		r := &rules[i]
		p.enforces = p.enforces || !r.Shadow
		p.members = p.members || r.PerMember
		p.leases = p.leases || r.InFlight
		p.quotas = p.quotas || r.isQuota()
		if r.paces() {
			p.pace = i
		}
		if !r.Shadow && !r.perRequest {
			p.maxCost = min(p.maxCost, r.maxCost)
		}
	}
	if store, ok := store.(*MemoryStore); ok {
		own := make([]memory.Rule, len(rules))
		for i, r := range rules {
			own[i] = r.forMemory()
		}
		p.memory = store.counters.Plan(limiter, own)
	}
	return p
}

func (p *plan) describe() []Rule {
	rules := make([]Rule, len(p.rules))
	for i := range rules {
		rules[i] = p.rules[i].Rule
	}
	return rules
}

// holds reports whether cost is neither negative nor above a limit's capacity.
func (p *plan) holds(cost int64) bool { return uint64(cost) <= uint64(p.maxCost) }

// check returns an error for a request that no wait would admit.
func (p *plan) check(req *request) error {
	switch {
	case req.cost < 0:
		return negativeCost(req.cost)
	case !p.holds(req.cost):
		r := &p.rules[slices.IndexFunc(p.rules, func(r rule) bool { return !r.Shadow && r.tooHigh(req.cost) })]
		return fmt.Errorf("%w: %d is more than limit %q ever holds, which is %d", ErrCostTooHigh, req.cost, r.Name, r.Capacity)
	case p.leases && !req.canRelease:
		return errors.New("sluice: the limiter has an InFlight limit, whose permit Allow and Wait could not release: " +
			"use Reserve or WaitReserve, and Release the ticket")
	}
	return nil
}

func negativeCost(cost int64) error {
	return fmt.Errorf("sluice: the cost is %d, but cannot be negative", cost)
}

// takeInMemory calls the counters directly. Through the Store interface, the
// step and its outcomes would have to be on the heap.
func (p *plan) takeInMemory(o memory.Owner, cost int64, terms memory.Terms, out []memory.Outcome) (at int64, _ algorithm.Blocks) {
	costs := make([]int64, maxLimits)[:len(p.rules)]
	p.costs(cost, terms, costs)
	return p.memory.Take(o, costs, terms, out)
}

// costs sets what a request asks of each counter.
func (p *plan) costs(cost int64, terms memory.Terms, costs []int64) {
	for i := range p.rules {
		costs[i] = p.rules[i].units(cost)
	}
	if terms.HasTurn {
		costs[p.pace] = 0
	}
}

func (p *plan) takeInStore(ctx context.Context, req *request, noBan bool) (Result, error) {
	step := p.step(req.owner)
	step.MaxDelay = req.MaxDelay
	for i := range step.Charges {
		c := &step.Charges[i]
		if c.Cost = p.rules[i].units(req.cost); noBan {
			c.Ban = 0
		}
	}
	if !req.HasTurn {
		return run(ctx, p.store.Take, step)
	}
	// The leaky bucket has been paid. As a shadow it still reports its use, but refuses nothing.
	c := &step.Charges[p.pace]
	c.Cost, c.Ban, c.Shadow = 0, 0, true
	result, err := run(ctx, p.store.Take, step)
	if err == nil {
		result.Outcomes[p.pace].Wait = 0
	}
	return result, err
}

// receipt is units that were charged to a counter, and where. As a change that is yet to
// be made, it is a charge or, with negative units, a refund to that mark.
type receipt struct {
	units int64
	mark  Mark
	until int64 // when they are back by themselves, by the store's clock
	debt  *debt // set if the fallback has charged them, whose mark it is
	final bool  // no refund is sent for it: the store may never have charged it, or others wait behind it
}

// debt is units that are owed to the store, or have been written back to it.
type debt = writeback.Debt[owedRule]

// owedRule is a rule as package writeback needs it.
type owedRule Rule

// Counter implements [writeback.Rule].
func (r owedRule) Counter() writeback.Counter {
	return writeback.Counter{Name: r.Name, Kind: algorithm.Kind(r.Kind), Period: r.Period, PerMember: r.PerMember}
}

// adjust makes a change to each rule's counter, in one step, even if ctx has ended. If it
// succeeds, it updates the changes: a charge has the units that were added and their mark,
// and a refund has the mark for the rest of its charge.
func (p *plan) adjust(ctx context.Context, o memory.Owner, changes []receipt) error {
	if p.memory != nil {
		p.adjustInMemory(o, changes)
		return nil
	}
	_, err := p.adjustInStore(ctx, o, changes, new(answer))
	return err
}

// adjustInStore also fills in the store's answer, which tells of the rules whose bit it sets.
func (p *plan) adjustInStore(ctx context.Context, o memory.Owner, changes []receipt, a *answer) (rules uint8, _ error) {
	step := Step{Limiter: p.limiter, Key: o.Key, Member: o.Member}
	for i, c := range changes {
		if c.units != 0 {
			step.Charges, rules = append(step.Charges, Charge{Rule: p.rules[i].Rule, Cost: c.units, Mark: c.mark}), rules|1<<i
		}
	}
	result, err := run(context.WithoutCancel(ctx), p.store.Adjust, step)
	if err != nil {
		return 0, err
	}
	a.read(&result, rules)
	for i := range changes {
		c, out := &changes[i], &a.outcomes[i]
		if c.units > 0 {
			c.units, c.until = out.Charged, a.at+out.ResetAfter.Microseconds()
		}
		c.mark = Mark(out.Mark)
	}
	return rules, nil
}

// adjustInMemory calls the counters directly, as takeInMemory does.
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

// step names the plan's counters for an owner, each with a cost of 0.
func (p *plan) step(o memory.Owner) Step {
	charges := make([]Charge, len(p.rules))
	for i := range charges {
		charges[i].Rule = p.rules[i].Rule
	}
	return Step{Limiter: p.limiter, Key: o.Key, Member: o.Member, Charges: charges}
}

// run calls one of a store's methods, and checks that each charge has an outcome.
func run(ctx context.Context, method func(context.Context, Step) (Result, error), step Step) (Result, error) {
	result, err := method(ctx, step)
	if err == nil && len(result.Outcomes) != len(step.Charges) {
		err = fmt.Errorf("the store gave %d outcomes for %d counters", len(result.Outcomes), len(step.Charges))
	}
	return result, err
}
