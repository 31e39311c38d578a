// Package timeline is a test kit: it draws random histories of calls over the
// whole range of limits, and plays them against a store.
package timeline

import (
	"flag"
	"math"
	"math/big"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata" // the same zones on every machine

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
)

// Check is rapid.Check with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}

const (
	maxUnits  = 1_000_000_000_000
	maxPeriod = 366 * 24 * time.Hour
)

// Spec is a limit with its parts in view.
type Spec struct {
	core.Rule
	PerRequest bool
}

// Limit is the limit that s describes.
func (s Spec) Limit() core.Limit {
	var l core.Limit
	switch s.Kind {
	case core.KindFixed:
		l = core.FixedWindow(s.N, s.Period)
	case core.KindSliding:
		l = core.SlidingWindow(s.N, s.Period)
	case core.KindToken:
		l = core.TokenBucket(s.N, s.Period).WithBurst(s.Capacity)
	case core.KindLeaky:
		l = core.LeakyBucket(s.N, s.Period).WithBurst(s.Capacity)
	case core.KindDaily:
		l = core.Daily(s.N, s.Location)
	case core.KindMonthly:
		l = core.Monthly(s.N, s.Location)
	}
	if s.Shadow {
		l = l.Shadow()
	}
	if s.PerRequest {
		l = l.PerRequest()
	}
	return l.Named(s.Name)
}

// Between draws from lo to hi, with every magnitude and both ends likely.
func Between(t *rapid.T, lo, hi int64, label string) int64 {
	switch rapid.IntRange(0, 3).Draw(t, label+" shape") {
	case 0:
		return rapid.Int64Range(lo, min(hi, lo+12)).Draw(t, label)
	case 1:
		return hi - rapid.Int64Range(0, hi-lo).Draw(t, label)
	}
	return rapid.Int64Range(lo, hi).Draw(t, label)
}

// Zone draws a time zone, most of them awkward.
func Zone(t *rapid.T) *time.Location {
	loc, err := time.LoadLocation(rapid.SampledFrom([]string{
		"UTC", "Europe/Paris", "America/Sao_Paulo", "America/Havana", "America/St_Johns",
		"Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu", "Africa/Cairo", "America/Santiago",
	}).Draw(t, "zone"))
	require.NoError(t, err)
	return loc
}

// Start draws a time from 2005 to 2045.
func Start(t *rapid.T) time.Time {
	day := time.Date(rapid.IntRange(2005, 2045).Draw(t, "year"), 1, 1+rapid.IntRange(0, 365).Draw(t, "day"), 0, 0, 0, 0, time.UTC)
	return day.Add(time.Duration(Between(t, 0, 86_400_000_000, "start")) * time.Microsecond)
}

// DrawSpec draws an enforced limit of the given kind.
func DrawSpec(t *rapid.T, kind core.Kind) Spec {
	s := Spec{Rule: core.Rule{Kind: kind, Name: "limit"}}
	if kind == core.KindDaily || kind == core.KindMonthly {
		s.Location = Zone(t)
	} else {
		s.Period = time.Duration(Between(t, 1000, maxPeriod.Microseconds(), "period")) * time.Microsecond
	}
	return resize(t, s)
}

// resize draws what plans differ in.
func resize(t *rapid.T, s Spec) Spec {
	s.N = Between(t, 1, maxUnits, "n")
	s.Capacity = s.N
	if s.Kind == core.KindToken || s.Kind == core.KindLeaky {
		most := new(big.Int).Mul(big.NewInt(s.N), big.NewInt(int64(10*maxPeriod)))
		if most.Div(most, big.NewInt(int64(s.Period))); !most.IsInt64() {
			most.SetInt64(maxUnits)
		}
		s.Capacity = Between(t, 1, min(most.Int64(), maxUnits), "burst")
	}
	return s
}

// Verb is what an Op does.
type Verb int

// The verbs.
const (
	Reserve Verb = iota
	Settle
	Usage
	Reset
)

// Op is one call.
type Op struct {
	At     time.Time
	Verb   Verb
	Plan   int
	Key    string
	Cost   int64
	Ticket int // for Settle: which Reserve, counting from 0
}

// Timeline is a history of calls on plans that share their counters.
type Timeline struct {
	Plans [][]Spec
	Ops   []Op
}

// Draw draws a timeline, in which time sometimes runs backwards.
func Draw(t *rapid.T) Timeline {
	tl := Timeline{Plans: drawPlans(t)}
	now, tickets := Start(t), 0
	end := now.AddDate(50, 0, 0) // with the longest debt, still below 2^53 microseconds
	for range rapid.IntRange(5, 60).Draw(t, "ops") {
		op := Op{
			Verb: rapid.SampledFrom([]Verb{Reserve, Reserve, Settle, Reserve, Reserve, Usage, Settle, Reserve, Reset}).Draw(t, "verb"),
			Plan: rapid.IntRange(0, len(tl.Plans)-1).Draw(t, "plan"),
			Key:  rapid.SampledFrom([]string{"a", "a", "a", "b"}).Draw(t, "key"),
		}
		focus := rapid.SampledFrom(tl.Plans[op.Plan]).Draw(t, "focus")
		if next := now.Add(Gap(t, focus)); next.Before(end) {
			now = next
		}
		if rapid.IntRange(0, 9).Draw(t, "backwards") == 5 {
			now = now.Add(-Gap(t, focus) / 2).Truncate(time.Microsecond)
		}
		op.At, op.Cost = now, Between(t, 0, focus.Capacity, "cost")
		switch {
		case op.Verb == Reserve:
			tickets++
		case op.Verb == Settle && tickets == 0:
			op.Verb = Usage
		case op.Verb == Settle:
			op.Ticket = tickets - 1 - rapid.IntRange(0, min(tickets-1, 3)).Draw(t, "ticket")
			if rapid.IntRange(0, 5).Draw(t, "debt") == 3 {
				op.Cost = Between(t, 0, math.MaxInt64, "true cost")
			}
		}
		tl.Ops = append(tl.Ops, op)
	}
	return tl
}

func drawPlans(t *rapid.T) [][]Spec {
	var first []Spec
	paced := false
	for i := range rapid.SampledFrom([]int{1, 1, 2, 3, 8}).Draw(t, "limits") {
		s := DrawSpec(t, rapid.SampledFrom([]core.Kind{
			core.KindToken, core.KindSliding, core.KindLeaky, core.KindFixed, core.KindDaily, core.KindMonthly,
		}).Draw(t, "kind"))
		s.Name = "limit" + strconv.Itoa(i)
		s.Shadow = rapid.IntRange(0, 5).Draw(t, "shadow") == 3 || paced && s.Kind == core.KindLeaky
		s.PerRequest = rapid.IntRange(0, 5).Draw(t, "per request") == 3
		paced = paced || s.Kind == core.KindLeaky
		first = append(first, s)
	}
	plans := [][]Spec{first}
	for range rapid.IntRange(0, 2).Draw(t, "plans") {
		var plan []Spec
		for _, s := range first[:rapid.IntRange(1, len(first)).Draw(t, "kept")] {
			plan = append(plan, resize(t, s))
		}
		plans = append(plans, plan)
	}
	return plans
}

// Gap draws a step of time that matters to s.
func Gap(t *rapid.T, s Spec) time.Duration {
	period := s.Period.Microseconds()
	if period == 0 {
		period = (3 * 24 * time.Hour).Microseconds()
	}
	most := rapid.SampledFrom([]int64{0, period / 40, period / s.N, period / 3, 2, period}).Draw(t, "scale")
	return time.Duration(Between(t, 0, most, "gap")) * time.Microsecond
}
