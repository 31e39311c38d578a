package memory

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// instant is one reading of a clock, in microseconds since the Unix epoch.
type instant struct {
	steady int64 // unaffected when the system's clock is set
	wall   int64 // what the calendar and the client go by
}

// of returns the reading that a limit of that kind goes by.
func (t instant) of(kind algorithm.Kind) int64 {
	if kind.IsCalendar() {
		return t.wall
	}
	return t.steady
}

// clock is a Store's time.
type clock struct {
	custom func() time.Time
	origin time.Time
	base   int64        // origin on the steady scale
	skew   atomic.Int64 // wall minus steady, as last measured
}

func (c *clock) start(custom func() time.Time) {
	c.custom, c.origin = custom, time.Now()
	c.base = c.origin.UnixMicro()
}

// read reads the clock once. Unless exactWall is set it reads only the
// monotonic clock, which costs half as much, and derives the wall time.
func (c *clock) read(exactWall bool) instant {
	switch {
	case c.custom != nil:
		now := c.custom().UnixMicro()
		return instant{now, now}
	case exactWall:
		now := time.Now()
		return instant{c.base + now.Sub(c.origin).Microseconds(), now.UnixMicro()}
	}
	return c.after(time.Since(c.origin))
}

// after returns the instant that lies so long after the origin.
func (c *clock) after(elapsed time.Duration) instant {
	steady := c.base + int64(uint64(elapsed)/uint64(time.Microsecond)) // It is never negative, and this is quicker.
	return instant{steady, steady + c.skew.Load()}
}

// sync reads the clock and measures the skew anew, so that later readings follow
// a system clock that has been set.
func (c *clock) sync() instant {
	now := c.read(true)
	c.skew.Store(now.wall - now.steady)
	return now
}
