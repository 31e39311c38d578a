package core

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/memory"
)

// plan is a set of limits, checked and made ready for one store.
type plan struct {
	limiter string
	rules   []rule
	store   Store
	memory  *memory.Plan // if store is a MemoryStore: the way to it that allocates nothing

	maxCost  int64 // the highest cost that every enforced limit can hold
	enforces bool  // some limit is no shadow
	members  bool  // some limit is PerMember
	paces    bool  // some enforced limit is a leaky bucket
	leases   bool  // some limit is InFlight

	share    atomic.Pointer[plan] // see family.shareOf
	replicas int64                // in a share: among how many the limits are divided

	announced atomic.Bool // an observer has been told of the rules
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
		if r.paces() && slices.ContainsFunc(rules, rule.paces) {
			return nil, fmt.Errorf("sluice: limit %q: only one leaky bucket can set a limiter's pace: make the other a token bucket", limit)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (r rule) paces() bool { return r.Kind == KindLeaky && !r.Shadow }

func newPlan(limiter string, store Store, rules []rule) *plan {
	p := &plan{limiter: limiter, rules: rules, store: store, maxCost: math.MaxInt64}
	for _, r := range rules {
		p.enforces = p.enforces || !r.Shadow
		p.members = p.members || r.PerMember
		p.paces = p.paces || r.paces()
		p.leases = p.leases || r.InFlight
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

// badCost returns the error for a cost that the plan does not hold.
func (p *plan) badCost(cost int64) error {
	if cost < 0 {
		return negativeCost(cost)
	}
	r := &p.rules[slices.IndexFunc(p.rules, func(r rule) bool { return !r.Shadow && r.tooHigh(cost) })]
	return fmt.Errorf("%w: %d is more than limit %q ever holds, which is %d", ErrCostTooHigh, cost, r.Name, r.Capacity)
}

func negativeCost(cost int64) error {
	return fmt.Errorf("sluice: the cost is %d, but cannot be negative", cost)
}
