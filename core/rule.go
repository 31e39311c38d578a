package core

// Debt saturates at maxUse units, and in a bucket also at what refills in
// maxDebt. Both keep a counter's numbers below 2^53.
const (
	maxUse  = 1_000_000_000_000_000
	maxDebt = 10 * maxRefill
)

// rate is the part of a rule that the algorithms count with.
type rate struct {
	n, capacity int64
	per         int64 // microseconds
	kind        Kind
}

// samePlan compares the rates of one counter, whose kind and period are fixed.
func (r *rate) samePlan(other *rate) bool { return r.n == other.n && r.capacity == other.capacity }

// need is how many units must be left to admit cost.
func (r *rate) need(cost int64) int64 { return min(max(cost, 1), r.capacity) }

// rule is a Rule made ready for the hot path.
type rule struct {
	Rule
	rate
	id        uint64 // stands for the counter's identity in one MemoryStore
	maxCost   int64  // the capacity of the whole limit, even in a replica's share
	flat      bool   // every request asks flatPrice, whatever its cost
	flatPrice int64
}

func newRule(r Rule) rule {
	return rule{
		Rule:    r,
		rate:    rate{n: r.N, capacity: r.Capacity, per: micros(r.Period), kind: r.Kind},
		maxCost: r.Capacity,
	}
}

// compile needs a limit that passed its check.
func (l Limit) compile() rule {
	r := newRule(Rule{
		Name: l.label(), Kind: l.kind, N: l.n, Capacity: l.capacity(),
		Period: l.per, Location: l.loc, Shadow: l.shadow,
	})
	r.flat, r.flatPrice = l.perRequest, 1
	return r
}

// tooHigh reports whether no amount of waiting would make room for cost.
func (r *rule) tooHigh(cost int64) bool { return cost > r.maxCost && !r.flat }

// price is what a request of the given cost asks of this rule's counter.
func (r *rule) price(cost int64) int64 {
	switch {
	case r.flat:
		return r.flatPrice
	case r.tooHigh(cost): // only a shadow limit gets this far, and would have refused
		return 0
	}
	return cost
}

// share is the part of r that one of several replicas enforces on its own.
func (r rule) share(replicas int64) rule {
	r.n = (r.n-1)/replicas + 1
	r.capacity = (r.capacity-1)/replicas + 1
	r.N, r.Capacity = r.n, r.capacity
	return r
}

// ask is one request as an algorithm sees it.
type ask struct {
	now   int64
	cost  int64
	spend bool // false: only look
}
