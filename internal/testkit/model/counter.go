package model

import (
	"fmt"

	"github.com/sluice/sluice/core"
)

// counter is one algorithm's state. Times are in microseconds, and s is the
// limit of the plan that calls. Looking changes nothing, so what has expired
// is there again if the clock runs back before anything else is charged.
type counter interface {
	// inUse says how many units are in use, debt included.
	inUse(s Spec, now int64) span

	// left and wait say how many units are left, and how long until that many are.
	left(s Spec, now int64) span
	wait(s Spec, now, units int64) span

	// charge adds units, room or not. Where the rules leave the result open,
	// ok is false.
	charge(s Spec, now, units int64) (r receipt, ok bool)

	reset()
}

// receipt is units that were charged, and the way to give some back.
type receipt struct {
	units  int64
	refund func(now, units int64)
}

func newCounter(kind core.Kind) counter {
	switch kind {
	case core.KindSliding:
		return new(sliding)
	case core.KindToken, core.KindLeaky:
		return new(bucket)
	}
	return new(window)
}

// span is the right values of a figure: just one, except in a sliding window.
type span struct{ lo, hi int64 }

func exactly(n int64) span { return span{n, n} }

func (s span) has(n int64) bool { return s.lo <= n && n <= s.hi }

func (s span) String() string {
	if s.lo == s.hi {
		return fmt.Sprint(s.lo)
	}
	return fmt.Sprintf("%d to %d", s.lo, s.hi)
}
