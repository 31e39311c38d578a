package core

import (
	"slices"
	"time"
)

// Event is what [Config.Observe] is told of a decision.
type Event struct {
	Limiter  string // Config.Name
	Key      string // safe to keep, and may be a secret
	Member   string // the same; "" without one
	Cost     int64
	Decision Decision
	Err      error         // the caller's error or, in a Degraded decision, the store's
	Elapsed  time.Duration // spent deciding, without any waiting

	// These are behind pointers, so that Events can be compared.
	newRules    *[]Rule
	newFallback *func() FallbackStats
}

// NewRules returns a limiter's rules on its first Event, so that an observer can start a series
// at 0 for each, and is nil on later ones. Each [Limiter.Plan] has a first Event of its own.
// It is always nil for a single enforced limit, which the Decision names.
func (e Event) NewRules() []Rule {
	if e.newRules == nil {
		return nil
	}
	return slices.Clone(*e.newRules)
}

// NewFallback returns, on a limiter's first Event, a function that reads its [FallbackStats] at any time.
// It is nil on later ones, in other modes than [FailLocal], and if the store is memory.
func (e Event) NewFallback() func() FallbackStats {
	if e.newFallback == nil {
		return nil
	}
	return *e.newFallback
}

// FallbackStats is where a limiter stands with outages of its store, under [FailLocal].
// A request's units count once for each of its limits.
type FallbackStats struct {
	Replicas int   // what each limit is divided by in an outage
	Owed     int64 // units that have yet to be written back, charges and refunds alike
	Dropped  int64 // units that never will be, because too much was owed or the store's client was closed
}

// Outcome returns "allowed", "delayed" (allowed after a Delay), "refused", or "error"
// for a call that nothing decided. A Degraded decision has one of the first three.
func (e Event) Outcome() string {
	switch d := &e.Decision; {
	case d.Allowed && d.Delay > 0:
		return "delayed"
	case d.Allowed:
		return "allowed"
	case e.Err != nil && d.Name == "" && !d.Blocked:
		return "error"
	}
	return "refused"
}
