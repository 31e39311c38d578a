package core

// rule is a [Rule] with what only the limiter needs to know: how a request's
// cost counts against it.
type rule struct {
	Rule
	perRequest bool
	maxCost    int64 // the capacity of the whole limit, even in a replica's share of it
}

// rule needs a limit that has passed its check.
func (l Limit) rule() rule {
	return rule{
		Rule: Rule{
			Name: l.label(), Kind: l.kind, N: l.n, Capacity: l.capacity(),
			Period: l.per, Location: l.loc, From: l.from,
			Shadow: l.shadow, PerMember: l.perMember, Ban: l.ban, InFlight: l.inFlight,
		},
		perRequest: l.perRequest || l.inFlight, maxCost: l.capacity(),
	}
}

// isPlain reports whether the rule's counter, asked for a request's cost, gives
// the whole decision.
func (r *rule) isPlain() bool {
	return !r.Shadow && !r.perRequest && !r.PerMember && r.Ban == 0 && r.Kind != KindLeaky
}

// tooHigh reports whether no amount of waiting would make room for cost.
func (r *rule) tooHigh(cost int64) bool { return cost > r.maxCost && !r.perRequest }

// units returns what a request of the given cost asks of this rule's counter.
func (r *rule) units(cost int64) int64 {
	switch {
	case r.perRequest:
		return 1
	case r.tooHigh(cost): // only a shadow limit gets this far, and it would have refused
		return 0
	}
	return cost
}
