package core

import (
	"errors"
	"time"
)

var (
	// ErrCostTooHigh means that a cost is above the capacity of an enforced
	// limit, so that no wait would admit it. Nothing was spent.
	ErrCostTooHigh = errors.New("sluice: cost too high")

	// ErrUnavailable means that the store failed.
	ErrUnavailable = errors.New("sluice: store unavailable")
)

// Decision is the answer to one request. A refusal is no error, and spends
// nothing on any limit.
//
// Name, Limit, Remaining and ResetAfter describe the binding limit: when
// refused, the one with the longest wait; when allowed, the one with the
// fewest units left, then the longest reset. They are zero if there is none,
// as with shadow limits alone or under [FailOpen].
type Decision struct {
	Allowed    bool
	Delay      time.Duration // leaky bucket: hold the request this long
	RetryAfter time.Duration // refused: the shortest wait after which this cost is admitted
	Name       string        // the binding limit
	Limit      int64         // its capacity
	Remaining  int64         // whole units left, never negative
	ResetAfter time.Duration // until all of it is back
	Shadowed   string        // a shadow limit that would have refused
	Degraded   bool          // the store failed, and Config.OnStoreError decided
}

// Event is what [Config.Observe] is told of a decision.
type Event struct {
	Limiter  string // Config.Name
	Key      string // safe to keep, and may be a secret
	Cost     int64
	Decision Decision
	Err      error         // the caller's error or, in a Degraded decision, the store's
	Elapsed  time.Duration // spent deciding, without any waiting
}

// conclude fills in d from what each limit's counter said of cost. It returns
// the leaky bucket's queue, which d shows only if it is allowed.
func (d *Decision) conclude(rules []rule, cost int64, out []Outcome) (queue time.Duration) {
	var binding *Outcome
	for i := range out {
		switch r, o := &rules[i], &out[i]; {
		case r.Shadow:
			if d.Shadowed == "" && r.refuses(cost, o) {
				d.Shadowed = r.Name
			}
			continue
		case binding == nil || o.tighter(binding):
			binding, d.Name, d.Limit = o, r.Name, r.capacity
			d.Remaining, d.ResetAfter, d.RetryAfter = o.Remaining, o.ResetAfter, o.Wait
		}
		queue = max(queue, out[i].Delay)
	}
	if d.Allowed = d.RetryAfter == 0; d.Allowed {
		d.Delay = queue
	}
	return queue
}

// blocks reports whether o keeps the request from being admitted.
func (r *rule) blocks(o *Outcome) bool { return o.Wait > 0 && !r.Shadow }

// refuses reports whether the rule would, if it were enforced.
func (r *rule) refuses(cost int64, o *Outcome) bool { return o.Wait > 0 || r.tooHigh(cost) }

func (o *Outcome) tighter(than *Outcome) bool {
	switch {
	case o.Wait != than.Wait:
		return o.Wait > than.Wait
	case o.Remaining != than.Remaining:
		return o.Remaining < than.Remaining
	}
	return o.ResetAfter > than.ResetAfter
}
