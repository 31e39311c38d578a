package core

import (
	"context"
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const defaultMaxKeys = 1 << 20

// MemoryConfig configures a [MemoryStore]. The zero value is ready to use.
type MemoryConfig struct {
	// MaxKeys is a hard bound on the number of counters; a key has one for
	// each limit. At the bound a new counter replaces an expired one or else
	// the least used of a small sample. Zero or less means 2^20.
	MaxKeys int

	// Now is the store's clock, for tests and replays. It must be safe to call
	// from any goroutine, and does not drive waiting. The default is monotonic.
	Now func() time.Time
}

// MemoryStats is a snapshot of a [MemoryStore].
type MemoryStats struct {
	Keys      int   // counters held, with expired ones that are not yet swept
	Evictions int64 // counters dropped at MaxKeys while they were still in use
}

// MemoryStore is the [Store] for one process. Several limiters may share one.
//
// It keeps 64-bit hashes of keys under a secret seed, never the keys, in
// tables that the garbage collector need not scan. A counter's memory goes back
// within two minutes of its being fully refilled. There is nothing to close:
// the store runs no goroutine between sweeps, and is collected once dropped.
type MemoryStore struct {
	clock   clock
	seed    maphash.Seed
	shards  []shard // a power of two of them
	maxKeys int64

	_ [64]byte // keeps what every call reads apart from what inserts write

	keys      atomic.Int64
	evictions atomic.Int64
	sweeper   sweeper
}

// NewMemoryStore returns an empty store.
func NewMemoryStore(cfg MemoryConfig) *MemoryStore {
	if cfg.MaxKeys <= 0 {
		cfg.MaxKeys = defaultMaxKeys
	}
	s := &MemoryStore{
		seed:    maphash.MakeSeed(),
		shards:  make([]shard, shardCount(cfg.MaxKeys)),
		maxKeys: int64(cfg.MaxKeys),
	}
	s.clock.start(cfg.Now)
	s.sweeper.due.Store(math.MaxInt64)
	return s
}

// shardCount keeps a full shard large enough to sample for eviction, and small
// enough to resize or sweep in microseconds.
func shardCount(maxKeys int) int {
	n := max(min(maxKeys/256, 256), min(maxKeys/2048, 4096), 1)
	return 1 << (bits.Len(uint(n)) - 1)
}

// Stats returns the store's current figures.
func (s *MemoryStore) Stats() MemoryStats {
	return MemoryStats{Keys: int(s.keys.Load()), Evictions: s.evictions.Load()}
}

// Take implements [Store].
func (s *MemoryStore) Take(_ context.Context, step Step) (Result, error) {
	return s.visit(step, (*visit).takeAll), nil
}

// Adjust implements [Store].
func (s *MemoryStore) Adjust(_ context.Context, step Step) (Result, error) {
	return s.visit(step, func(v *visit, out []Outcome) {
		for i, c := range step.Charges {
			v.adjust(&v.rules[i], c.Cost, c.Mark, &out[i])
		}
	}), nil
}

// Peek implements [Store].
func (s *MemoryStore) Peek(_ context.Context, step Step) (Result, error) {
	return s.visit(step, func(v *visit, out []Outcome) {
		for i := range v.rules {
			v.take(&v.rules[i], peek, &out[i])
		}
	}), nil
}

// Reset implements [Store].
func (s *MemoryStore) Reset(_ context.Context, step Step) error {
	s.visit(step, func(v *visit, _ []Outcome) {
		for i := range v.rules {
			v.find(&v.rules[i])
			v.drop()
		}
	})
	return nil
}

// visit runs a step under its key's lock.
func (s *MemoryStore) visit(step Step, do func(*visit, []Outcome)) Result {
	v := &visit{store: s, rules: s.rules(step), now: s.clock.read(true), maxDelay: step.MaxDelay}
	out := make([]Outcome, len(v.rules))
	v.lock(step.Key)
	defer v.shard.mu.Unlock()
	do(v, out)
	return Result{Now: time.UnixMicro(v.now.wall), Outcomes: out}
}

// rules returns a step's rules, each priced at its charge.
func (s *MemoryStore) rules(step Step) []rule {
	rules := make([]rule, len(step.Charges))
	for i, c := range step.Charges {
		rules[i] = newRule(c.Rule)
		rules[i].flat, rules[i].flatPrice = true, c.Cost
		s.identify(step.Limiter, &rules[i])
	}
	return rules
}

// identify sets r.id. It leaves out n and the burst, so that plans share counters.
func (s *MemoryStore) identify(limiter string, r *rule) {
	type identity struct {
		limiter, limit uint64
		kind           Kind
		per            int64
	}
	r.id = maphash.Comparable(s.seed, identity{
		maphash.String(s.seed, limiter), maphash.String(s.seed, r.Name), r.kind, r.per,
	})
}
