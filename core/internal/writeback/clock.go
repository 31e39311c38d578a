package writeback

import (
	"sync/atomic"
	"time"
)

// Clock keeps a store's time while the store cannot be asked. Windows end by that time, and this
// process's own may be seconds off. Until the store has answered, it goes by this process's time.
type Clock struct {
	origin time.Time
	offset atomic.Int64 // the store's time at the origin
	synced atomic.Bool
}

// NewClock returns a clock that has not been synced.
func NewClock() *Clock {
	c := &Clock{origin: time.Now()}
	c.offset.Store(c.origin.UnixMicro())
	return c
}

// Now returns the store's time.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.now()) }

func (c *Clock) now() int64 { return c.offset.Load() + c.elapsed(time.Now()) }

func (c *Clock) elapsed(t time.Time) int64 { return t.Sub(c.origin).Microseconds() }

// sync is given the time in an answer that has just arrived, and when its call was sent. The clock
// moves no more than it must, so that a slow answer does not set it back. If this is the
// first answer, sync returns by how much it has moved.
func (c *Clock) sync(sent time.Time, at int64) (firstMove int64) {
	old := c.offset.Load()
	offset := min(max(old, at-c.elapsed(time.Now())), at-c.elapsed(sent))
	if offset != old {
		c.offset.Store(offset)
	}
	if c.synced.Load() || c.synced.Swap(true) {
		return 0
	}
	return offset - old
}
