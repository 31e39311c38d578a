package core

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// The range of a limit.
const (
	maxUnits  = algorithm.MaxUnits
	minPeriod = time.Millisecond
	maxPeriod = algorithm.MaxPeriod
	maxRefill = 10 * maxPeriod
	maxName   = 64
	maxLimits = 8
)

// An InFlight permit is a lease, which has 10 s left when it is due for renewal, and so outlasts an outage of 8 s.
const (
	leaseTime  = 15 * time.Second
	renewEvery = leaseTime / 3
)

// leakyQueue is how long a leaky bucket's default queue takes to drain.
const leakyQueue = 10 * time.Second

// Limit is one rule such as "100 a minute". It is an immutable value: its
// methods return a changed copy.
//
// Amounts run from 1 to 10^12 and periods from 1 ms to 366 days, rounded up to
// whole microseconds; an empty bucket must refill within 10 years. [New]
// rejects anything else, and the zero Limit.
type Limit struct {
	kind       Kind
	n          int64
	per        time.Duration  // zero on the calendar
	loc        *time.Location // only on the calendar
	from       time.Time      // the calendar's anchor, in UTC; zero for none
	burst      int64          // only if hasBurst
	hasBurst   bool
	name       string // "" for the default
	shadow     bool
	perRequest bool
	perMember  bool
	inFlight   bool          // a sliding window of leases
	ban        time.Duration // only if hasBan
	hasBan     bool
}

// FixedWindow admits at most n units in a window of length per, which opens
// with a key's first admitted request. Up to 2n can pass around a window's end.
func FixedWindow(n int64, per time.Duration) Limit { return newLimit(KindFixed, n, per) }

// SlidingWindow never admits more than n units in any span of length per. A
// unit comes back per after it was spent, or at most per/60 later than that.
func SlidingWindow(n int64, per time.Duration) Limit { return newLimit(KindSliding, n, per) }

// TokenBucket starts with n units, refills continuously at n every per, and
// admits at once. [Limit.WithBurst] changes how many units it holds.
func TokenBucket(n int64, per time.Duration) Limit { return newLimit(KindToken, n, per) }

// LeakyBucket admits the same requests as a token bucket of the same burst,
// but gives each a [Decision.Delay] that spaces them evenly at n every per.
// Its burst, the length of the queue, defaults to what drains in 10 seconds.
func LeakyBucket(n int64, per time.Duration) Limit { return newLimit(KindLeaky, n, per) }

// Daily admits at most n units until the next midnight in loc. Nil is UTC.
func Daily(n int64, loc *time.Location) Limit {
	return Limit{kind: KindDaily, n: n, loc: cmp.Or(loc, time.UTC)}
}

// Weekly admits at most n units until the next Monday begins in loc. Nil is UTC.
func Weekly(n int64, loc *time.Location) Limit {
	return Limit{kind: KindWeekly, n: n, loc: cmp.Or(loc, time.UTC)}
}

// Monthly admits at most n units until the next month begins in loc. Nil is UTC.
func Monthly(n int64, loc *time.Location) Limit {
	return Limit{kind: KindMonthly, n: n, loc: cmp.Or(loc, time.UTC)}
}

// InFlight lets a key have at most n requests running, on all replicas together. A request
// takes one permit whatever its cost, and holds it until [Ticket.Release]. Middleware releases
// by itself. [Limiter.Allow] and [Limiter.Wait] give no ticket, and so return an error.
//
// A refusal has a RetryAfter of 1 s, which is advice and not a promise. The permits of a
// replica that dies come back within about 15 s. The default name is "inflight". A burst,
// a ban and [Limit.PerRequest] are errors.
func InFlight(n int64) Limit { return Limit{kind: KindSliding, n: n, per: leaseTime, inFlight: true} }

func newLimit(kind Kind, n int64, per time.Duration) Limit {
	return Limit{kind: kind, n: n, per: roundUp(per)}
}

// validSpan reports whether d can be a period, or the length of a block.
func validSpan(d time.Duration) bool { return d >= minPeriod && d <= maxPeriod }

// roundUp rounds a valid span to whole microseconds. Others stay as given, for the error.
func roundUp(d time.Duration) time.Duration {
	if !validSpan(d) {
		return d
	}
	return (d + time.Microsecond - 1).Truncate(time.Microsecond)
}

// WithBurst sets how many units a bucket holds. On a window it is an error.
func (l Limit) WithBurst(n int64) Limit {
	l.burst, l.hasBurst = n, true
	return l
}

// From makes a [Daily], [Weekly] or [Monthly] limit renew at the anchor's time of day, on its
// weekday or its day of the month, all read in the limit's zone. On other limits it is an error.
// The anchor may lie in the past or the future, up to the year 9999. The zero Time is no anchor.
//
// A month that lacks the day renews on its last. A time that the clocks repeat renews once,
// the first time, and one that they skip renews when they jump.
//
// A new anchor forgives nothing: the open window keeps its use and its end. So give each
// customer a [Limiter.Plan] with the date of their subscription.
func (l Limit) From(anchor time.Time) Limit {
	l.from = anchor.UTC().Truncate(time.Microsecond) // Equal instants make equal limits.
	return l
}

// Named sets the name under which the limit is counted and reported: up to 64
// ASCII letters, digits, '-', '_' and '.'. The default is the period, as in
// "500ms", "90s", "15m", "24h", "day", "week" or "month", and otherwise "inflight".
func (l Limit) Named(name string) Limit {
	l.name = name
	return l
}

// Shadow makes a limit that counts as if it were enforced, but never refuses,
// delays or shows in a header; [Decision.Shadowed] tells when it would have
// refused. Its default name ends in "-shadow".
func (l Limit) Shadow() Limit {
	l.shadow = true
	return l
}

// PerRequest makes a limit that counts 1 for each request, whatever its cost.
// Its default name ends in "-requests".
func (l Limit) PerRequest() Limit {
	l.perRequest = true
	return l
}

// PerMember makes a limit with a counter for each member of a key, such as each
// user of an organisation: see [Limiter.Member]. Its default name ends in "-member".
func (l Limit) PerMember() Limit {
	l.perMember = true
	return l
}

// WithBan makes a request that finds no room under this limit block its key for d,
// as [Limiter.Block] does; under a [Limit.PerMember] limit, only its member. d is
// from 1 ms to 366 days. On a shadow limit it is an error.
//
// Requests during a block do not extend it. [Limiter.Wait], a deadline that a leaky
// bucket cannot meet, and [ErrCostTooHigh] start no ban.
func (l Limit) WithBan(d time.Duration) Limit {
	l.ban, l.hasBan = roundUp(d), true
	return l
}

// capacity returns how many units an unused counter holds. n and per must be valid.
func (l Limit) capacity() int64 {
	switch {
	case l.hasBurst:
		return l.burst
	case l.kind == KindLeaky:
		return min(max(l.unitsIn(leakyQueue), 1), maxUnits)
	}
	return l.n
}

// unitsIn returns how many whole units come back to a bucket in d.
func (l Limit) unitsIn(d time.Duration) int64 {
	rate := algorithm.Rate{N: l.n, Period: l.per.Microseconds()}
	return rate.UnitsIn(d)
}

// label returns the limit's name, given or default.
func (l Limit) label() string {
	if l.name != "" {
		return l.name
	}
	name := l.period()
	if l.inFlight {
		name = "inflight"
	}
	if l.perRequest {
		name += "-requests"
	}
	if l.perMember {
		name += "-member"
	}
	if l.shadow {
		name += "-shadow"
	}
	return name
}

// period spells the period as a limit's name and text have it.
func (l Limit) period() string {
	switch l.kind {
	case KindDaily:
		return "day"
	case KindWeekly:
		return "week"
	case KindMonthly:
		return "month"
	}
	return spell(l.per)
}

// check reports what is wrong with l, if anything.
func (l Limit) check() error {
	var fault string
	switch {
	case l.kind == 0:
		return errors.New("sluice: the zero Limit is not a limit: use a constructor such as core.TokenBucket(100, time.Minute)")
	case l.n < 1 || l.n > maxUnits:
		fault = fmt.Sprintf("n is %d, but must be from 1 to 10^12", l.n)
	case !l.kind.calendar() && !validSpan(l.per):
		fault = fmt.Sprintf("the period is %v, but must be from 1 ms to 366 days", l.per)
	case !l.from.IsZero() && !l.kind.calendar():
		fault = "only a Daily, Weekly or Monthly limit renews from an anchor: leave From out, or use one of those"
	case !l.from.IsZero() && (l.from.Year() < 1 || l.from.Year() > 9999):
		fault = fmt.Sprintf("the anchor is in the year %d, but must be from 1 to 9999", l.from.Year())
	case l.inFlight && l.hasBurst:
		fault = fmt.Sprintf("InFlight cannot have a burst (%d), since n is already how many run at once: raise n instead", l.burst)
	case l.inFlight && l.hasBan:
		fault = "InFlight cannot have a ban, since a client that keeps to it can still find it full: put the ban on a rate limit"
	case l.inFlight && l.perRequest:
		fault = "InFlight cannot be PerRequest, since a request takes one permit whatever its cost: leave that out"
	case l.hasBurst && !l.kind.bucket():
		fault = fmt.Sprintf("a window cannot have a burst (%d): use a token or leaky bucket", l.burst)
	case l.hasBurst && (l.burst < 1 || l.burst > maxUnits):
		fault = fmt.Sprintf("the burst is %d, but must be from 1 to 10^12", l.burst)
	case l.hasBurst && l.unitsIn(maxRefill) < l.burst:
		fault = fmt.Sprintf("a burst of %d takes over 10 years to refill: lower it or raise the rate", l.burst)
	case l.hasBan && !validSpan(l.ban):
		fault = fmt.Sprintf("the ban is %v, but must be from 1 ms to 366 days", l.ban)
	case l.hasBan && l.shadow:
		fault = "a shadow limit refuses nobody, so it cannot have a ban"
	case !validName(l.name, "-_."):
		fault = fmt.Sprintf("the name %.80q must be at most %d ASCII letters, digits, '-', '_' and '.'", l.name, maxName)
	default:
		return nil
	}
	return fmt.Errorf("sluice: limit %.160q: %s", l, fault)
}

// validName reports whether name can stand unescaped in a header, a Redis key
// and a limit's text.
func validName(name, punctuation string) bool {
	return len(name) <= maxName && !strings.ContainsFunc(name, func(c rune) bool {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		return !alphanumeric && !strings.ContainsRune(punctuation, c)
	})
}

// spell writes d in the largest unit that divides it.
func spell(d time.Duration) string {
	in := func(unit time.Duration, symbol string) string { return strconv.FormatInt(int64(d/unit), 10) + symbol }
	switch {
	case d == 0 || d%time.Microsecond != 0: // only in errors
		return d.String()
	case d%time.Hour == 0:
		return in(time.Hour, "h")
	case d%time.Minute == 0:
		return in(time.Minute, "m")
	case d%time.Second == 0:
		return in(time.Second, "s")
	case d%time.Millisecond == 0:
		return in(time.Millisecond, "ms")
	}
	return in(time.Microsecond, "us")
}

// rule is a [Rule] with what only the limiter needs to know: how a request's
// cost counts against it.
type rule struct {
	Rule
	perRequest bool
	maxCost    int64 // the capacity of the whole limit, even in a replica's part of it
}

// rule needs a limit that has passed its check.
func (l Limit) rule() rule {
	return rule{
		Rule: Rule{
			Name: l.label(), Kind: l.kind, N: l.n, Capacity: l.capacity(),
			Period: l.per, Location: l.loc, From: l.from,
			Shadow: l.shadow, PerMember: l.perMember, Ban: l.ban, InFlight: l.inFlight,
		},
		perRequest: l.perRequest || l.inFlight, maxCost: l.capacity(),
	}
}

// isPlain reports whether the rule's counter, asked for a request's cost, gives
// the whole decision.
func (r *rule) isPlain() bool {
	return !r.Shadow && !r.perRequest && !r.PerMember && r.Ban == 0 && r.Kind != KindLeaky
}

// isQuota reports whether the rule's units take so long to come back that a client would miss one.
func (r *rule) isQuota() bool { return r.Kind.calendar() || r.Period >= time.Hour }

// paces reports whether the rule delays requests.
func (r *rule) paces() bool { return r.Kind == KindLeaky && !r.Shadow }

// tooHigh reports whether no amount of waiting would make room for cost.
func (r *rule) tooHigh(cost int64) bool { return cost > r.maxCost && !r.perRequest }

// units returns what a request of the given cost asks of this rule's counter.
func (r *rule) units(cost int64) int64 {
	switch {
	case r.perRequest:
		return 1
	case r.tooHigh(cost): // only a shadow limit gets this far, and it would have refused
		return 0
	}
	return cost
}
