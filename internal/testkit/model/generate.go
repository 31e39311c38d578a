package model

import (
	"math"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
)

// The stated range of a limit, and of debt.
const (
	day       = 24 * time.Hour
	maxUnits  = 1_000_000_000_000
	maxPeriod = 366 * day
	maxRefill = 10 * maxPeriod
	maxUse    = 1_000_000_000_000_000
	maxDebt   = 100 * maxPeriod
)

// Timelines draws timelines over the whole range of limits, biased to its
// edges. Their limits are of the given kinds, or else of any.
func Timelines(kinds ...core.Kind) *rapid.Generator[Timeline] {
	if len(kinds) == 0 {
		kinds = []core.Kind{core.KindToken, core.KindSliding, core.KindLeaky, core.KindFixed, core.KindDaily, core.KindWeekly, core.KindMonthly}
	}
	return rapid.Custom(func(t *rapid.T) Timeline {
		zone := Zones().Draw(t, "zone")
		tl := Timeline{Start: Instants(zone).Draw(t, "start")}
		tl.Plans = drawPlans(t, kinds, zone, tl.Start)
		backwards := oneIn(t, 3)
		phrase := rapid.Custom(func(t *rapid.T) []Op { return drawPhrase(t, tl.Plans, backwards) })
		// Slices are short on average, and slices of slices shrink as well.
		for _, phrases := range rapid.SliceOfN(rapid.SliceOfN(phrase, 1, 12), 1, 12).Draw(t, "ops") {
			tl.Ops = append(tl.Ops, slices.Concat(phrases...)...)
		}
		return tl
	})
}

func pick[V any](t *rapid.T, values ...V) V { return rapid.SampledFrom(values).Draw(t, "pick") }

// oneIn is fair, where rapid's integers favour their ends. It shrinks to false.
func oneIn(t *rapid.T, n int) bool {
	bits := 0
	for range 6 {
		if bits *= 2; rapid.Bool().Draw(t, "bit") {
			bits++
		}
	}
	return bits >= 64-64/n
}

func between[N ~int64](t *rapid.T, lo, hi N) N {
	return N(rapid.Int64Range(int64(lo), int64(hi)).Draw(t, "number"))
}

// drawAmount draws from 1 to top: small, next to the top, or of any size.
func drawAmount(t *rapid.T, top int64) int64 {
	switch {
	case oneIn(t, 3):
		return min(between[int64](t, 1, 12), top)
	case oneIn(t, 3):
		return max(top-between[int64](t, 0, 12), 1)
	case oneIn(t, 2):
		return top - between(t, 0, top-1)
	}
	return between(t, 1, top)
}

func drawPeriod(t *rapid.T) time.Duration {
	if oneIn(t, 2) {
		return pick(t, time.Second, time.Millisecond, maxPeriod, time.Minute, time.Hour, day, time.Millisecond+1, maxPeriod-1)
	}
	span := (maxPeriod - time.Millisecond).Microseconds()
	return time.Millisecond + time.Duration(drawAmount(t, span))*time.Microsecond
}

// drawPlans draws up to three plans, most of whose limits share counters.
func drawPlans(t *rapid.T, kinds []core.Kind, zone *time.Location, start time.Time) [][]Spec {
	base := make([]Spec, pick(t, 1, 2, 1, 3, 1, 2, 4, 8))
	for i := range base {
		s := Spec{Name: string(rune('a' + i)), Kind: pick(t, kinds...), Shadow: oneIn(t, 6), PerRequest: oneIn(t, 8)}
		if s.PerMember = oneIn(t, 5); oneIn(t, 8) {
			s.Ban = drawPeriod(t)
		}
		if s.calendar() {
			s.Zone, s.From = zone, Anchors(zone, start).Draw(t, "anchor")
		} else {
			s.Per = drawPeriod(t)
		}
		base[i] = resize(t, s)
	}
	plans := [][]Spec{base}
	for range pick(t, 0, 1, 2) {
		plan := slices.Clone(base)
		for i := range plan {
			plan[i] = vary(t, plan[i])
		}
		if oneIn(t, 4) {
			slices.Reverse(plan)
			plan = plan[:(len(plan)+1)/2]
		}
		plans = append(plans, plan)
	}
	for _, plan := range plans {
		paced := false // only one leaky bucket may be enforced
		for i := range plan {
			if s := &plan[i]; s.Kind == core.KindLeaky && !s.Shadow {
				s.Shadow, paced = paced, true
			}
		}
	}
	return plans
}

func resize(t *rapid.T, s Spec) Spec {
	s.N, s.Burst = drawAmount(t, maxUnits), 0
	if s.bucket() && oneIn(t, 2) {
		s.Burst = drawAmount(t, s.refills(maxRefill, maxUnits))
	}
	return s
}

// vary returns the limit as another plan might have it.
func vary(t *rapid.T, s Spec) Spec {
	s.Shadow, s.PerMember = s.Shadow != oneIn(t, 8), s.PerMember != oneIn(t, 16)
	switch {
	case s.calendar() && oneIn(t, 4):
		s.Zone = Zones().Draw(t, "zone")
	case s.calendar() && oneIn(t, 4):
		s.From = Instants(s.Zone).Draw(t, "anchor")
	case !s.calendar() && oneIn(t, 16):
		s.Per = drawPeriod(t)
		return resize(t, s)
	case s.bucket() && oneIn(t, 4):
		s.Burst = drawAmount(t, s.refills(maxRefill, maxUnits))
	case oneIn(t, 3):
		s.N = min(s.N+drawAmount(t, s.N), maxUnits)
	case !oneIn(t, 4):
		return resize(t, s)
	}
	return s
}

// drawPhrase draws one op, or a steady stream of them, to the scale of a limit.
func drawPhrase(t *rapid.T, plans [][]Spec, backwards bool) []Op {
	op := Op{Plan: rapid.IntRange(0, len(plans)-1).Draw(t, "plan"), Key: "k"}
	plan := plans[op.Plan]
	s := pick(t, plan...)
	if oneIn(t, 10) {
		op.Key = "other"
	}
	if oneIn(t, 3) {
		op.Member = pick(t, "ada", "bob")
	}
	switch {
	case oneIn(t, 4):
		return []Op{drawMove(t, s, backwards)}
	case oneIn(t, 4):
		op.Verb, op.Key, op.Ticket = Settle, "", rapid.IntRange(0, 3).Draw(t, "ticket")
		op.From, op.Cost = drawTrueCost(t, s)
	case oneIn(t, 16):
		op.Verb = Usage
	case oneIn(t, 32):
		op.Verb = Reset
	case oneIn(t, 32):
		op.Verb, op.By = Block, pick(t, min(max(s.scale()/3, time.Millisecond), maxPeriod), drawPeriod(t))
	case oneIn(t, 64): // long enough to fill a sliding log
		op.Verb, op.Cost = Reserve, 1
		gap := Op{Verb: Move, By: s.scale() / pick[time.Duration](t, 60, 59, 61, 100, 7)}
		return slices.Repeat([]Op{op, gap}, rapid.IntRange(2, 70).Draw(t, "requests"))
	default:
		op.Verb = pick(t, Reserve, Allow)
		op.From, op.Cost = drawCost(t, plan, s)
	}
	return []Op{op}
}

// scale is about how long a period is.
func (s Spec) scale() time.Duration {
	switch s.Kind {
	case core.KindDaily:
		return day
	case core.KindWeekly:
		return 7 * day
	case core.KindMonthly:
		return 30 * day
	}
	return time.Duration(s.period()) * time.Microsecond
}

func drawMove(t *rapid.T, s Spec, backwards bool) Op {
	op, per := Op{Verb: Move}, s.scale()
	nudge := pick(t, 0, -time.Microsecond, time.Microsecond)
	switch {
	case oneIn(t, 3):
		op.From, op.By = pick(t, RetryAfter, ResetAfter), nudge
		return op
	case oneIn(t, 32):
		op.By = between(t, 0, maxRefill)
	case oneIn(t, 2):
		op.By = max(pick(t, per/time.Duration(s.N), per/2, per/60, per/200, per/3, per, per+per/60)+nudge, 0)
	default:
		op.By = time.Duration(drawAmount(t, int64(per)))
	}
	if backwards && oneIn(t, 2) {
		op.By = -op.By
	}
	return op
}

// drawCost mostly keeps to what every limit of the plan can hold.
func drawCost(t *rapid.T, plan []Spec, s Spec) (Anchor, int64) {
	switch {
	case oneIn(t, 16):
		return "", pick(t, s.capacity(), s.capacity()+1, math.MaxInt64)
	case oneIn(t, 4):
		return Remaining, pick[int64](t, 0, 1, -1)
	}
	top := s.capacity()
	for _, other := range plan {
		if !other.Shadow && !other.PerRequest {
			top = min(top, other.capacity())
		}
	}
	return "", pick(t, 1, (top+2)/3, drawAmount(t, top), (top+9)/10, 0, top)
}

func drawTrueCost(t *rapid.T, s Spec) (Anchor, int64) {
	switch {
	case oneIn(t, 4):
		return "", 0
	case oneIn(t, 8):
		return "", pick(t, math.MaxInt64, drawAmount(t, maxUse), maxUse+1)
	case oneIn(t, 2):
		return Estimate, pick(t, -1, 1, 0, -drawAmount(t, s.capacity()))
	}
	return "", drawAmount(t, 2*s.capacity())
}
