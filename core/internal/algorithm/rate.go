package algorithm

import (
	"fmt"
	"time"
)

// Kind says which algorithm a limit uses. The values are those of core.Kind.
type Kind uint8

// Daily, Monthly and Weekly are fixed windows that end by the calendar.
const (
	Fixed Kind = iota + 1
	Sliding
	Token
	Leaky
	Daily
	Monthly
	Weekly
)

// IsBucket reports whether the kind's counter is a [Bucket].
func (k Kind) IsBucket() bool { return k == Token || k == Leaky }

// IsWindow reports whether the kind's counter is a [Window].
func (k Kind) IsWindow() bool { return k == Fixed || k.IsCalendar() }

// IsCalendar reports whether the kind goes by the date, and not by a period.
func (k Kind) IsCalendar() bool { return Daily <= k && k <= Weekly }

// These bounds keep every number in a counter below 2^53, so that a store that
// counts in floating point, as Redis's Lua does, can be exact too.
const (
	MaxUnits  = 1_000_000_000_000    // for a rate's N and Capacity
	MaxPeriod = 366 * 24 * time.Hour // for its Period

	// Debt stops growing at MaxUsed units, and in a bucket also at what
	// takes MaxDebt to refill.
	MaxUsed = 1_000_000_000_000_000
	MaxDebt = 100 * MaxPeriod
)

// Rate is the numbers of a limit: N units each Period. Make one with [NewRate].
type Rate struct {
	Kind     Kind
	N        int64
	Capacity int64 // how many units an unused counter has: a bucket's burst, otherwise N
	Period   int64 // in microseconds; 0 on the calendar
	Calendar       // zero for other kinds

	byN, byPeriod divisor
}

// NewRate does not check its arguments; [Rate.Check] does.
func NewRate(kind Kind, n, capacity int64, period time.Duration, calendar Calendar) Rate {
	r := Rate{Kind: kind, N: n, Capacity: capacity, Period: micros(period), Calendar: calendar}
	if kind.IsBucket() && r.N > 0 && r.Period > 0 {
		r.byN, r.byPeriod = newDivisor(r.N), newDivisor(r.Period)
	}
	return r
}

// Check returns an error for a rate that the algorithms cannot count with.
func (r *Rate) Check() error {
	switch {
	case r.Kind < Fixed || r.Kind > Weekly:
		return fmt.Errorf("the kind %d is unknown", r.Kind)
	case min(r.N, r.Capacity) < 1 || max(r.N, r.Capacity) > MaxUnits:
		return fmt.Errorf("n is %d and the capacity %d, but both must be from 1 to 10^12", r.N, r.Capacity)
	case r.Kind.IsCalendar() && r.Zone == nil:
		return fmt.Errorf("a calendar window of %d has no time zone", r.N)
	case !r.Kind.IsCalendar() && (r.Period < 1 || r.Period > micros(MaxPeriod)):
		return fmt.Errorf("the period is %v, but must be positive and at most 366 days", duration(r.Period))
	case r.Kind.IsBucket() && r.UnitsIn(MaxDebt) < r.Capacity:
		return fmt.Errorf("a capacity of %d takes over 100 years to refill", r.Capacity)
	}
	return nil
}

// Same reports whether a counter behaves alike under both rates. The calendar does
// not matter, since a window that has opened keeps its end.
func (r *Rate) Same(other *Rate) bool {
	return r.N == other.N && r.Capacity == other.Capacity && r.Period == other.Period && r.Kind == other.Kind
}

// UnitsIn returns how many whole units come back to a bucket in d.
func (r *Rate) UnitsIn(d time.Duration) int64 { return mul(micros(d), r.N).div(r.Period) }

// mostUsed returns how many units a counter may have in use, and still have
// room for cost. A cost of 0 needs one unit left. A cost above the capacity
// needs them all, and puts the counter in debt.
func (r *Rate) mostUsed(cost int64) int64 { return r.Capacity - min(max(cost, 1), r.Capacity) }
