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

	newRules *[]Rule // behind a pointer, so that Events can be compared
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
