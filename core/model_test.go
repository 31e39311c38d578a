package core_test

import (
	"math/big"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/timeline"
)

// This file is the reference model: the documented rules, done naively, with
// exact fractions and a full log.

const modelMaxUse = 1_000_000_000_000_000

type modelCounter struct {
	// A window or a sliding log.
	log []*spending

	// A bucket.
	level *big.Rat
	seen  int64
	plan  timeline.Spec
}

type spending struct{ units, back int64 }

// modelCharge is what one ticket once put on one counter.
type modelCharge struct {
	units int64
	back  int64    // a window's end, or the slot that the units come back in
	end   *big.Rat // of a leaky bucket's queue
	n     int64
}

func rat(n int64) *big.Rat { return big.NewRat(n, 1) }

func ceil(r *big.Rat) int64 {
	q := new(big.Int).Neg(r.Num())
	return -q.Div(q, r.Denom()).Int64()
}

func span(us int64) time.Duration { return time.Duration(us) * time.Microsecond }

func isBucket(s timeline.Spec) bool { return s.Kind == core.KindToken || s.Kind == core.KindLeaky }

// refillTime is how many microseconds s takes to refill units.
func refillTime(s timeline.Spec, units *big.Rat) *big.Rat {
	return new(big.Rat).Mul(units, big.NewRat(s.Period.Microseconds(), s.N))
}

func slotOf(s timeline.Spec, t int64) int64 {
	if s.Kind != core.KindSliding {
		return t
	}
	return t / ((s.Period.Microseconds() + 59) / 60)
}

// bruteWindowEnd steps to the first minute that shows a later date.
func bruteWindowEnd(r core.Rule, t time.Time) time.Time {
	date := func(t time.Time) int {
		y, m, d := t.In(r.Location).Date()
		if r.Kind == core.KindMonthly {
			d = 0
		}
		return y*10000 + int(m)*100 + d
	}
	end := t.Truncate(15 * time.Minute)
	for date(end.Add(24*time.Hour)) <= date(t) && date(end.Add(48*time.Hour)) <= date(t) {
		end = end.Add(24 * time.Hour)
	}
	for !end.After(t) || date(end) <= date(t) {
		end = end.Add(15 * time.Minute)
	}
	return end
}

// at is the counter as it stands at now.
func (c modelCounter) at(s timeline.Spec, now int64) modelCounter {
	c.log = slices.DeleteFunc(slices.Clone(c.log), func(e *spending) bool { return e.back <= now })
	if c.level != nil && isBucket(s) {
		refilled := new(big.Rat).Quo(rat(max(now-c.seen, 0)), refillTime(c.plan, rat(1)))
		c.level, c.seen = new(big.Rat).Sub(c.level, refilled), max(now, c.seen)
	}
	if c.level == nil || c.level.Sign() <= 0 {
		c.level, c.seen, c.plan = rat(0), now, s
	}
	return c
}

func (c modelCounter) under(s timeline.Spec) modelCounter {
	if (s.N < c.plan.N || s.Capacity < c.plan.Capacity) && c.level.Cmp(rat(s.Capacity)) > 0 {
		c.level = rat(s.Capacity)
	}
	c.plan = s
	return c
}

func (c modelCounter) used() int64 {
	used := ceil(c.level)
	for _, e := range c.log {
		used += e.units
	}
	return used
}

// wait is how long until that many units are free.
func (c modelCounter) wait(s timeline.Spec, now, free int64) time.Duration {
	excess := c.used() + free - s.Capacity
	if excess <= 0 {
		return 0
	}
	for _, e := range c.log {
		if excess -= e.units; excess <= 0 {
			return span(e.back - now)
		}
	}
	return span(c.seen - now + ceil(refillTime(s, new(big.Rat).Sub(c.level, rat(s.Capacity-free)))))
}

func (c modelCounter) usage(s timeline.Spec, now int64) core.Usage {
	return core.Usage{
		Name: s.Name, Limit: s.Capacity, Remaining: max(s.Capacity-c.used(), 0),
		ResetAfter: c.wait(s, now, s.Capacity), Shadow: s.Shadow,
	}
}

func (c modelCounter) queueEnd() *big.Rat {
	return new(big.Rat).Add(rat(c.seen), refillTime(c.plan, c.level))
}

func (c modelCounter) charge(s timeline.Spec, now, units int64) (modelCounter, modelCharge) {
	most := int64(modelMaxUse)
	if isBucket(s) {
		century := new(big.Rat).Quo(rat((36600 * 24 * time.Hour).Microseconds()), refillTime(c.plan, rat(1)))
		if century.Cmp(rat(most)) < 0 {
			most = -ceil(century.Neg(century))
		}
	}
	units = max(min(units, most-c.used()), 0)
	if isBucket(s) {
		c.level = new(big.Rat).Add(c.level, rat(units))
		return c, modelCharge{units: units, end: c.queueEnd(), n: c.plan.N}
	}
	if units == 0 {
		return c, modelCharge{}
	}
	back := now + s.Period.Microseconds()
	switch {
	case len(c.log) > 0 && s.Kind != core.KindSliding:
		back = c.log[0].back
	case len(c.log) > 0:
		back = max(back, c.log[len(c.log)-1].back)
	case s.Location != nil:
		back = bruteWindowEnd(s.Rule, time.UnixMicro(now)).UnixMicro()
	}
	for _, e := range c.log {
		if slotOf(s, e.back) == slotOf(s, back) {
			e.back = back
		}
	}
	c.log = append(c.log, &spending{units, back})
	return c, modelCharge{units: units, back: slotOf(s, back)}
}

// refund returns the counter with units of charge given back.
func (c modelCounter) refund(s timeline.Spec, now, units int64, charge *modelCharge) modelCounter {
	live := c.at(s, now)
	if live.used() == 0 {
		return c
	}
	if isBucket(s) {
		if s.Kind == core.KindLeaky && !charge.endsQueue(live) {
			return c
		}
		if live.level = new(big.Rat).Sub(live.level, rat(units)); live.level.Sign() < 0 {
			live.level = rat(0)
		}
		charge.end, charge.n = live.queueEnd(), live.plan.N
		return live
	}
	for _, e := range c.log {
		if slotOf(s, e.back) == charge.back {
			back := min(units, e.units)
			e.units, units = e.units-back, units-back
		}
	}
	c.log = slices.DeleteFunc(c.log, func(e *spending) bool { return e.units == 0 })
	return c
}

func (charge *modelCharge) endsQueue(c modelCounter) bool {
	return charge.n == c.plan.N && charge.end.Cmp(c.queueEnd()) == 0
}
