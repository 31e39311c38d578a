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
	turn, n := b.drained(0), b.plan.N
	return receipt{units, func(now, units int64) {
		current := b.at(s, now)
		last := current.plan.N == n && current.drained(0).Cmp(turn) == 0
		if current.used.Sign() > 0 && (last || s.Kind == core.KindToken) {
			current.used = excess(current.used, whole(units))
			*b, turn = current, current.drained(0)
		}
	}}, true
}

func (b *bucket) reset() { *b = bucket{} }
