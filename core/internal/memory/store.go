// Package memory keeps counters in this process, behind core.MemoryStore.
//
// A key is hashed once. The hash picks a shard, which has a lock and a table of
// 32-byte slots, one for each counter. A step locks the shard, loads each of the
// key's counters from its slot, runs its algorithm and saves it. A member's counters
// lie in a second shard, which the step locks too.
//
//	plan.go   the entry points: a limiter's rules, and what can be done under them
//	step.go   one call's work under the lock
//	owner.go  which shards a key and a member are in
//	block.go  blocks and bans
//	state.go  how each algorithm's counter lies in a slot
//	shard.go, table.go, logs.go   where the slots and sliding logs are
//	evict.go, sweep.go            how memory stays bounded, and is given back
//	fallback.go, snapshot.go, sent.go  deciding for another store, from what that last said
package memory

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Store holds at most a fixed number of counters. It is safe for concurrent use.
type Store struct {
	clock   clock
	seed    maphash.Seed // secret, so that no client can choose keys that collide
	shards  []shard      // a power of two of them
	maxKeys int64

	// Every call reads the fields above, and inserts write those below. The
	// padding keeps the two groups on different cache lines.
	_ [64]byte

	keys      atomic.Int64
	evictions atomic.Int64
	sweeper   sweeper
}

// New returns an empty store for maxKeys counters. A nil now is the system's clock.
func New(maxKeys int, now func() time.Time) *Store {
	s := &Store{seed: maphash.MakeSeed(), shards: make([]shard, shardCount(maxKeys)), maxKeys: int64(maxKeys)}
	for i := range s.shards {
		s.shards[i].epochLen = max(maxKeys/len(s.shards)/epochsPerShard, 1)
	}
	s.clock.start(now)
	s.sweeper.due.Store(math.MaxInt64)
	return s
}

// shardCount keeps a full shard large enough to sample for eviction, and small
// enough to resize or sweep in microseconds.
func shardCount(maxKeys int) int {
	n := max(min(maxKeys/256, 256), min(maxKeys/2048, 4096), 1)
	return 1 << (bits.Len(uint(n)) - 1)
}

func (s *Store) shardOf(hash uint64) *shard { return &s.shards[hash&uint64(len(s.shards)-1)] }

// MaxKeys returns the bound on the number of counters.
func (s *Store) MaxKeys() int { return int(s.maxKeys) }

// Keys returns how many counters are held, with expired ones that are not yet swept.
func (s *Store) Keys() int { return int(s.keys.Load()) }

// Evictions returns how many counters were dropped while they were in use.
func (s *Store) Evictions() int64 { return s.evictions.Load() }
