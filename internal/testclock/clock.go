// Package testclock is a clock that moves only when it is told to.
package testclock

import (
	"sync/atomic"
	"time"
)

// Clock is safe for concurrent use.
type Clock struct{ now atomic.Pointer[time.Time] }

// New returns a clock that reads start.
func New(start time.Time) *Clock {
	c := new(Clock)
	c.Set(start)
	return c
}

// Now reads the clock.
func (c *Clock) Now() time.Time { return *c.now.Load() }

// Set moves the clock to t.
func (c *Clock) Set(t time.Time) { c.now.Store(&t) }

// Advance moves the clock by d. Only one goroutine may move it at a time.
func (c *Clock) Advance(d time.Duration) { c.Set(c.Now().Add(d)) }
