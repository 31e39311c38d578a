package model

import (
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// Timeline is a series of calls on the plans of one limiter.
type Timeline struct {
	Start time.Time
	Plans [][]Spec
	Ops   []Op
}

// GoString is how rapid prints a failing timeline.
func (tl Timeline) GoString() string {
	var b strings.Builder
	fmt.Fprintf(&b, "from %s", tl.Start.Format(time.RFC3339Nano))
	for i, plan := range tl.Plans {
		fmt.Fprintf(&b, "\nplan %d: %q", i, limits(plan))
	}
	for i, op := range tl.Ops {
		fmt.Fprintf(&b, "\n%3d %+v", i, op)
	}
	return b.String()
}

// Op is one step of a timeline.
type Op struct {
	Verb   Verb
	From   Anchor        // what By or Cost counts from
	By     time.Duration // Move and Block
	Plan   int           // all but Move; Settle only reads usage under it
	Key    string        // all but Move and Settle
	Member string        // the same
	Cost   int64         // Allow, Reserve and Settle
	Ticket int           // Settle: this many before the newest, wrapping round
}

// Verb is what an [Op] does.
type Verb string

// The verbs: moving the clock, and a Limiter's methods.
const (
	Move    Verb = "move"
	Allow   Verb = "allow"
	Reserve Verb = "reserve"
	Settle  Verb = "settle"
	Usage   Verb = "usage"
	Reset   Verb = "reset"
	Block   Verb = "block"
)

// Anchor aims an [Op] at an edge that is only known once the timeline is played.
type Anchor string

// The anchors. Without one, By and Cost count from zero.
const (
	RetryAfter Anchor = "retry"     // Move: the last decision's
	ResetAfter Anchor = "reset"     // Move: the last decision's
	Remaining  Anchor = "remaining" // Allow and Reserve: the fewest units left
	Estimate   Anchor = "estimate"  // Settle: the cost that was reserved
)

// Spec is the arguments that a limit is made from.
type Spec struct {
	Name       string
	Kind       core.Kind
	N          int64
	Per        time.Duration  // not on the calendar
	Zone       *time.Location // only on the calendar
	From       time.Time      // the same; zero for none
	Burst      int64          // 0 for the default
	Shadow     bool
	PerRequest bool
	PerMember  bool
	Ban        time.Duration // 0 for none; a shadow limit ignores it
}

// Limit is the limit that s describes.
func (s Spec) Limit() core.Limit {
	var l core.Limit
	switch s.Kind {
	case core.KindFixed:
		l = core.FixedWindow(s.N, s.Per)
	case core.KindSliding:
		l = core.SlidingWindow(s.N, s.Per)
	case core.KindToken:
		l = core.TokenBucket(s.N, s.Per)
	case core.KindLeaky:
		l = core.LeakyBucket(s.N, s.Per)
	case core.KindDaily:
		l = core.Daily(s.N, s.Zone)
	case core.KindWeekly:
		l = core.Weekly(s.N, s.Zone)
	case core.KindMonthly:
		l = core.Monthly(s.N, s.Zone)
	}
	if s.Burst != 0 {
		l = l.WithBurst(s.Burst)
	}
	if s.Shadow {
		l = l.Shadow()
	}
	if s.PerRequest {
		l = l.PerRequest()
	}
	if s.PerMember {
		l = l.PerMember()
	}
	if s.bans() {
		l = l.WithBan(s.Ban)
	}
	return l.From(s.From).Named(s.Name)
}

func limits(plan []Spec) []core.Limit {
	limits := make([]core.Limit, len(plan))
	for i, s := range plan {
		limits[i] = s.Limit()
	}
	return limits
}

func (s Spec) bans() bool { return s.Ban > 0 && !s.Shadow }

func (s Spec) bucket() bool { return s.Kind == core.KindToken || s.Kind == core.KindLeaky }

func (s Spec) calendar() bool {
	return s.Kind == core.KindDaily || s.Kind == core.KindWeekly || s.Kind == core.KindMonthly
}

// period is Per in microseconds, rounded up.
func (s Spec) period() int64 { return micros(s.Per) }

func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// rate is in units a microsecond.
func (s Spec) rate() *big.Rat { return big.NewRat(s.N, s.period()) }

// refills is how many whole units come back in d, up to a ceiling.
func (s Spec) refills(d time.Duration, ceiling int64) int64 {
	return floor(least(mul(whole(d.Microseconds()), s.rate()), whole(ceiling)))
}

func (s Spec) capacity() int64 {
	switch {
	case s.Burst != 0:
		return s.Burst
	case s.Kind == core.KindLeaky:
		return max(s.refills(10*time.Second, maxUnits), 1)
	}
	return s.N
}

// price is what a request of the given cost counts for.
func (s Spec) price(cost int64) int64 {
	if s.PerRequest {
		return 1
	}
	return cost
}
