package model

import (
	"math/big"

	"github.com/sluice/sluice/core"
)

// bucket is a token or leaky bucket: a level that drains at its plan's rate.
type bucket struct {
	used    *big.Rat // nil if it is unused
	changed int64
	plan    Spec
}

// at is the bucket at now, or at its last change if that is later. Once it has
// drained, it is a new bucket on the plan s.
func (b *bucket) at(s Spec, now int64) bucket {
	if b.used != nil {
		later := max(now, b.changed)
		if used := excess(b.used, mul(whole(later-b.changed), b.plan.rate())); used.Sign() > 0 {
			return bucket{used, later, b.plan}
		}
	}
	return bucket{whole(0), now, s}
}

// under is the bucket as a refusal under the plan s would leave it: it keeps
// what was used, and takes the plan's rate only if that is faster.
func (b *bucket) under(s Spec, now int64) bucket {
	moved := b.at(s, now)
	if s.N > moved.plan.N {
		moved.plan = s
	}
	return moved
}

// decided notes that the plan s admitted or refused a request.
func (b *bucket) decided(s Spec, now int64, admitted bool) {
	current := b.at(s, now)
	differs := s.N != current.plan.N || s.capacity() != current.plan.capacity()
	if current.used.Sign() > 0 && (s.N > current.plan.N || admitted && differs) {
		current.plan = s
		*b = current
	}
}

// drained is when the level will be down to units.
func (b *bucket) drained(units int64) *big.Rat {
	return add(whole(b.changed), div(excess(b.used, whole(units)), b.plan.rate()))
}

func (b *bucket) inUse(s Spec, now int64) span { return exactly(ceil(b.at(s, now).used)) }

func (b *bucket) left(s Spec, now int64) span {
	return exactly(floor(excess(whole(s.capacity()), b.under(s, now).used)))
}

func (b *bucket) wait(s Spec, now, units int64) span {
	if b.left(s, now).lo >= units {
		return exactly(0)
	}
	moved := b.under(s, now)
	return exactly(ceil(moved.drained(s.capacity()-units)) - now)
}

// delay is how long an admitted request waits for what is queued to drain.
func (b *bucket) delay(s Spec, now int64) int64 { return ceil(div(b.under(s, now).used, s.rate())) }

func (b *bucket) charge(s Spec, now, units int64) (receipt, bool) {
	*b = b.at(s, now)
	units = min(units, floor(excess(whole(b.plan.refills(maxDebt, maxUse)), b.used)))
	b.used = add(b.used, whole(units))
	if s.Kind == core.KindToken {
		return receipt{units, b.tokenRefund(s)}, true
	}
	turn, n := b.drained(0), b.plan.N
	return receipt{units, func(now, units int64) {
		current := b.at(s, now)
		if current.used.Sign() > 0 && current.plan.N == n && current.drained(0).Cmp(turn) == 0 {
			current.used = excess(current.used, whole(units))
			*b, turn = current, current.drained(0)
		}
	}}, true
}

// tokenRefund is the refund of the charge that has just been made. It gives back no more than would be left of the
// present level if nobody else came, at the faster of its rate now and its rate then. Times are whole microseconds.
func (b *bucket) tokenRefund(s Spec) func(now, units int64) {
	charged, rate := b.changed, b.plan.rate()
	lasts := ceil(div(b.used, rate))
	return func(now, units int64) {
		current := b.at(s, now)
		faster := excess(add(rate, current.plan.rate()), least(rate, current.plan.rate()))
		full := charged + ceil(div(mul(whole(lasts), rate), faster))
		if lasts > 0 && current.used.Sign() > 0 && full > current.changed {
			current.used = excess(current.used, least(whole(units), mul(whole(full-current.changed), faster)))
			*b = current
		}
		lasts -= floor(least(whole(lasts), div(whole(units), rate)))
	}
}

func (b *bucket) reset() { *b = bucket{} }
