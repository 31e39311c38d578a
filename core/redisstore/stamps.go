package redisstore

import (
	"sync"
	"sync/atomic"
	"time"
)

// stamps notes when this replica last changed something in a way that a snapshot
// cannot follow, such as a Reset or a refund. What was asked before that is stale.
// Times count from floods.origin.
type stamps struct {
	mu      sync.Mutex
	watched map[uint64]*stamp

	// recent holds the last change of ids that nobody watches yet, so that a reply that was
	// sent before the change is still seen to be stale. A collision costs one extra call.
	recent [4096]time.Duration
}

type stamp struct {
	id       uint64
	at       atomic.Int64
	watchers int
}

func (s *stamp) time() time.Duration { return time.Duration(s.at.Load()) }

func (ss *stamps) touch(id uint64, now time.Duration) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	recent := &ss.recent[id%uint64(len(ss.recent))]
	*recent = max(*recent, now)
	if s := ss.watched[id]; s != nil {
		s.at.Store(max(s.at.Load(), int64(now)))
	}
}

// watch returns a stamp that follows id exactly, until it is released.
func (ss *stamps) watch(id uint64) *stamp {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.watched[id]
	if s == nil {
		s = &stamp{id: id}
		s.at.Store(int64(ss.recent[id%uint64(len(ss.recent))]))
		ss.watched[id] = s
	}
	s.watchers++
	return s
}

func (ss *stamps) release(watched ...*stamp) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range watched {
		if s.watchers--; s.watchers == 0 {
			delete(ss.watched, s.id)
		}
	}
}
