package core

import (
	"cmp"
	"errors"
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

var (
	// ErrCostTooHigh means that a cost is above the capacity of an enforced
	// limit, so that no wait would admit it. Nothing was spent.
	ErrCostTooHigh = errors.New("sluice: cost too high")

	// ErrUnavailable means that the store failed.
	ErrUnavailable = errors.New("sluice: store unavailable")

	// ErrBacklog comes with ErrUnavailable if that is no outage: the call timed out behind other calls
	// of its own key, or in a pause of this process. No [FailureMode] admits such a request. If one did,
	// a client could switch its limit off by sending enough at once. A [Store] says so by wrapping it.
	ErrBacklog = errors.New("no decision in time")
)

// Decision is the answer to one request. A refusal is no error, and spends
// nothing on any limit.
//
// Name, Limit, Remaining and ResetAfter describe the binding limit: when
// refused, the one with the longest wait; when allowed, the one with the
// fewest units left, then the longest reset, and an [InFlight] limit only if there
// is no other. They are zero if there is none,
// as with shadow limits alone or under [FailOpen]. During a block, every limit
// waits at least until its end.
//
// Nobody knows when a request will end, so an InFlight limit's RetryAfter and ResetAfter are 1 s, as advice.
type Decision struct {
	Allowed    bool
	Delay      time.Duration // leaky bucket: hold the request this long
	RetryAfter time.Duration // refused: the shortest wait after which this cost is admitted
	Name       string        // the binding limit
	Limit      int64         // its capacity
	Remaining  int64         // whole units left, never negative
	ResetAfter time.Duration // until all of it is back
	Blocked    bool          // refused by a block or a ban; Remaining is then 0
	Shadowed   string        // a shadow limit that would have refused
	Degraded   bool          // the store failed, and Config.OnStoreError decided
}

// conclude fills in d from what each rule's counter said of cost. It returns the
// length of the leaky bucket's queue, which d shows only if it is allowed.
func (d *Decision) conclude(rules []rule, cost int64, a *answer) (queue time.Duration) {
	blocked, out := a.blocks.Wait(), a.outcomes[:len(rules)]
	for i := range rules {
		r, o := &rules[i], &out[i]
		if r.Shadow {
			if d.Shadowed == "" && r.refuses(cost, o) {
				d.Shadowed = r.Name
			}
			continue
		}
		o.Wait = max(o.Wait, blocked)
		if d.Name == "" || d.isLooserThan(r, o.Outcome) {
			d.describe(r, o.Outcome)
		}
		queue = max(queue, o.Delay)
	}
	if blocked > 0 {
		d.Blocked, d.RetryAfter, d.Remaining = true, max(d.RetryAfter, blocked), 0
		if d.Name != "" {
			d.ResetAfter = max(d.ResetAfter, blocked)
		}
	}
	if d.Allowed = d.RetryAfter == 0; d.Allowed {
		d.Delay = queue
	}
	return queue
}

// describe makes r, whose counter said o, the binding limit.
func (d *Decision) describe(r *rule, o algorithm.Outcome) {
	d.Allowed, d.RetryAfter = o.Wait == 0, o.Wait
	d.Name, d.Limit, d.Remaining, d.ResetAfter = r.Name, r.Capacity, r.remaining(o), o.ResetAfter
}

// isLooserThan reports whether r, whose counter said o, binds before the limit
// that d describes.
func (d *Decision) isLooserThan(r *rule, o algorithm.Outcome) bool {
	switch {
	case o.Wait != d.RetryAfter:
		return o.Wait > d.RetryAfter
	case r.remaining(o) != d.Remaining:
		return r.remaining(o) < d.Remaining
	}
	return o.ResetAfter > d.ResetAfter
}

func (r *rule) remaining(o algorithm.Outcome) int64 { return max(r.Capacity-o.Used, 0) }

// refuses reports whether the rule would refuse cost, if it were enforced.
func (r *rule) refuses(cost int64, o *memory.Outcome) bool { return o.Wait > 0 || r.tooHigh(cost) }

// nextUnit returns how long it is until a counter that a request has just used up has a
// unit again. For a bucket that may be a microsecond too long, and never too short.
func (r *rule) nextUnit(o *memory.Outcome) time.Duration {
	if !r.Kind.bucket() {
		return cmp.Or(o.NextAfter, o.ResetAfter)
	}
	hi, lo := bits.Mul64(uint64(r.Capacity-1), uint64(r.Period.Microseconds()))
	rest, _ := bits.Div64(hi, lo, uint64(r.N)) // how long all its other units take, which is within ten years
	return max(o.ResetAfter-time.Duration(rest)*time.Microsecond, time.Microsecond)
}
