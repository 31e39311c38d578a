package memory

import (
	"math"
	"sync/atomic"
	"time"
	"weak"
)

const sweepEvery = time.Minute

// sweeper gives back the memory of expired counters. Its timer runs only while
// the store holds some, and refers to the store weakly, so that a dropped
// store needs no Close.
type sweeper struct {
	due   atomic.Int64 // no counter expires before this, on the steady clock
	armed atomic.Bool

	// onUse says that only a call arms the timer, so that a store which nobody uses has none.
	onUse bool
}

// sweepBy notes that there will be something to sweep at t.
func (s *Store) sweepBy(t int64) {
	for due := s.sweeper.due.Load(); t < due; due = s.sweeper.due.Load() {
		if s.sweeper.due.CompareAndSwap(due, t) {
			s.armSweeper()
			return
		}
	}
}

func (s *Store) armSweeper() {
	if !s.sweeper.armed.CompareAndSwap(false, true) {
		return
	}
	if s.clock.custom == nil {
		s.clock.sync()
	}
	store := weak.Make(s)
	time.AfterFunc(sweepEvery, func() {
		if s := store.Value(); s != nil {
			s.sweep()
		}
	})
}

// sweep locks one shard at a time, so that no call waits for more than one.
func (s *Store) sweep() {
	skew := s.clock.skew.Load()
	now := s.clock.sync()
	calendarJumped := now.wall-now.steady > skew+time.Second.Microseconds()
	if now.steady >= s.sweeper.due.Load() || calendarJumped {
		s.sweeper.due.Store(math.MaxInt64)
		for i := range s.shards {
			s.sweepShard(&s.shards[i], now)
		}
	}
	s.sweeper.armed.Store(false)
	if !s.sweeper.onUse && s.sweeper.due.Load() != math.MaxInt64 {
		s.armSweeper()
	}
}

func (s *Store) sweepShard(sh *shard, now instant) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	before, soonest := sh.len, int64(math.MaxInt64)
	sh.removeFunc(func(c *slot) bool {
		left := sh.expiresIn(c, now)
		if left > 0 {
			soonest = min(soonest, now.steady+left)
			return false
		}
		sh.releaseRate(c)
		return true
	})
	sh.shrinkLogs()
	if sh.len == 0 {
		sh.rates = nil
	}
	s.keys.Add(int64(sh.len - before))
	s.sweepBy(soonest)
}
