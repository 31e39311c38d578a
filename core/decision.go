package core

import (
	"cmp"
	"errors"
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// ErrCostTooHigh means that a cost is above the capacity of an enforced
// limit, so that no wait would admit it. Nothing was spent.
var ErrCostTooHigh = errors.New("sluice: cost too high")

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
// Nor does anybody know when an outage will end. So in a Degraded decision, Remaining is what is left of
// this replica's part, and once that is used up those times are at most 1 s, unless the store has said otherwise.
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

// Usage is where a key stands with one limit. Under [InFlight], its units are permits.
type Usage struct {
	Name       string
	Limit      int64         // the capacity
	Remaining  int64         // whole units left, never negative, whether or not there is a block
	Used       int64         // units in use; above Limit, the rest is debt
	ResetAfter time.Duration // until all of it is back
	BlockedFor time.Duration // until the key and member are no longer blocked; the same for every limit
	Shadow     bool
}

// askAgainIn is the RetryAfter and the ResetAfter where nobody knows the true ones: under an InFlight
// limit, whose counter only says when a lease would lapse, and when a replica's part is used up in an outage.
const askAgainIn = time.Second

// answer is what a step came to, in the one form that a limiter reads. The memory
// store writes it directly, and any other store's [Result] is converted to it.
type answer struct {
	at       int64 // the store's clock, in Unix microseconds
	blocks   algorithm.Blocks
	outcomes [maxLimits]memory.Outcome // one for each rule
}

// allRules has a bit for each rule of any plan.
const allRules = 1<<maxLimits - 1

// read takes a result that has an outcome for each of the rules whose bit is set.
func (a *answer) read(result *Result, rules uint8) {
	a.at, a.blocks = result.Now.UnixMicro(), algorithm.Blocks{Key: result.KeyBlock, Member: result.MemberBlock}
	for _, o := range result.Outcomes[:min(len(result.Outcomes), bits.OnesCount8(rules))] {
		i := bits.TrailingZeros8(rules)
		rules &^= 1 << i
		a.outcomes[i] = memory.Outcome{
			Outcome: algorithm.Outcome{Wait: o.Wait, Charged: o.Charged, Used: o.Used, ResetAfter: o.ResetAfter},
			Delay:   o.Delay, NextAfter: o.NextAfter, Mark: algorithm.Mark(o.Mark),
		}
	}
}

// conclude fills in d from what each rule's counter said of cost.
func (d *Decision) conclude(rules []rule, cost int64, outcomes []memory.Outcome, blocked time.Duration) {
	var binding *rule
	var its *memory.Outcome
	var delay time.Duration
	outcomes = outcomes[:len(rules)]
	for i := range rules {
		r, o := &rules[i], &outcomes[i]
		if r.InFlight {
			r.hideLease(o)
		}
		if r.Shadow {
			if d.Shadowed == "" && r.refuses(cost, o) {
				d.Shadowed = r.Name
			}
			continue
		}
		if o.Wait, delay = max(o.Wait, blocked), max(delay, o.Delay); binding == nil || r.bindsBefore(o, binding, its) {
			binding, its = r, o
		}
	}
	if d.Allowed = true; binding != nil {
		d.describe(binding, its.Outcome)
	}
	if blocked > 0 {
		d.block(blocked)
	}
	if d.Allowed {
		d.Delay = delay
	}
}

// nextAfter returns [Admission.NextAfter] for a decision that has been concluded from these outcomes.
func (d *Decision) nextAfter(rules []rule, outcomes []memory.Outcome) (next time.Duration) {
	for i := 0; d.Allowed && d.Remaining == 0 && i < len(rules); i++ {
		if r, o := &rules[i], &outcomes[i]; !r.Shadow && r.remaining(o.Used) == 0 {
			next = max(next, r.untilRoomFor(1, o))
		}
	}
	return next
}

// block makes d a refusal that lasts at least as long as a block.
func (d *Decision) block(lasts time.Duration) {
	d.Allowed, d.Blocked, d.RetryAfter, d.Remaining = false, true, max(d.RetryAfter, lasts), 0
	if d.Name != "" {
		d.ResetAfter = max(d.ResetAfter, lasts)
	}
}

// describe makes r, whose counter said o, the binding limit.
func (d *Decision) describe(r *rule, o algorithm.Outcome) {
	d.Allowed, d.RetryAfter = o.Wait == 0, o.Wait
	d.Name, d.Limit, d.Remaining, d.ResetAfter = r.Name, r.Capacity, r.remaining(o.Used), o.ResetAfter
}

// bindsBefore reports whether r, whose counter said o, is tighter than another rule.
func (r *rule) bindsBefore(o *memory.Outcome, other *rule, its *memory.Outcome) bool {
	switch {
	case o.Wait != its.Wait:
		return o.Wait > its.Wait
	case o.Wait == 0 && r.InFlight != other.InFlight:
		// A client paces itself by the units that are left, and would slow down for nothing if they were permits.
		return other.InFlight
	case r.remaining(o.Used) != other.remaining(its.Used):
		return r.remaining(o.Used) < other.remaining(its.Used)
	}
	return o.ResetAfter > its.ResetAfter
}

// hideLease puts askAgainIn in place of the times that the store gave for an InFlight rule.
func (r *rule) hideLease(o *memory.Outcome) {
	// A store also reports a block as a Wait, but that is in the answer's blocks too.
	full := o.Wait > 0 && r.remaining(o.Used) == 0
	o.Wait, o.NextAfter, o.ResetAfter = 0, 0, 0
	if full {
		o.Wait = askAgainIn
	}
	if o.Used > 0 {
		o.ResetAfter = askAgainIn
	}
}

func (r *rule) remaining(used int64) int64 { return max(r.Capacity-used, 0) }

// refuses reports whether the rule would refuse cost, if it were enforced.
func (r *rule) refuses(cost int64, o *memory.Outcome) bool { return o.Wait > 0 || r.tooHigh(cost) }

// untilRoomFor returns how long it is until a counter has units that it lacks. For a bucket that may be a
// microsecond too long, and never too short. A sliding window can tell only of the unit that was just used up.
func (r *rule) untilRoomFor(units int64, o *memory.Outcome) time.Duration {
	if !r.Kind.bucket() {
		return cmp.Or(o.NextAfter, o.ResetAfter)
	}
	hi, lo := bits.Mul64(uint64(r.Capacity-units), uint64(r.Period.Microseconds()))
	rest, _ := bits.Div64(hi, lo, uint64(r.N)) // how long all its other units take, which is within ten years
	return max(o.ResetAfter-time.Duration(rest)*time.Microsecond, time.Microsecond)
}

func (r *rule) usage(used int64, resetAfter, blockedFor time.Duration) Usage {
	return Usage{
		Name: r.Name, Limit: r.Capacity, Remaining: r.remaining(used), Used: used,
		ResetAfter: resetAfter, BlockedFor: blockedFor, Shadow: r.Shadow,
	}
}
