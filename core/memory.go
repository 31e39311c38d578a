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
	costs := make([]int64, len(step.Charges))
	for i, c := range step.Charges {
		costs[i] = c.Cost
	}
	out := make([]Outcome, len(step.Charges))
	now := s.clock.read(true)
	s.take(step.Key, s.rules(step), costs, step.MaxDelay, now, out)
	return Result{Now: time.UnixMicro(now.wall), Outcomes: out}, nil
}

// Adjust implements [Store].
func (s *MemoryStore) Adjust(_ context.Context, step Step) (Result, error) {
	return s.each(step, func(v *visit, r *rule, c Charge, out *Outcome) {
		v.adjust(r, c.Cost, c.Mark, out)
	}), nil
}

// Peek implements [Store].
func (s *MemoryStore) Peek(_ context.Context, step Step) (Result, error) {
	return s.each(step, func(v *visit, r *rule, _ Charge, out *Outcome) {
		v.take(r, 0, peek, out)
	}), nil
}

// Reset implements [Store].
func (s *MemoryStore) Reset(_ context.Context, step Step) error {
	s.each(step, func(v *visit, r *rule, _ Charge, _ *Outcome) { v.drop(v.find(r)) })
	return nil
}

// take is Take without its allocations, which a Limiter calls directly.
func (s *MemoryStore) take(key string, rules []rule, costs []int64, maxDelay time.Duration, now instant, out []Outcome) {
	v := s.lock(key, rules, now)
	v.maxDelay = maxDelay
	admit := true
	if len(rules) > 1 { // a lone counter needs no second opinion
		for i := range rules {
			v.take(&rules[i], costs[i], consult, &out[i])
			admit = admit && (out[i].Wait == 0 || rules[i].Shadow)
		}
	}
	if admit {
		for i := range rules {
			v.take(&rules[i], costs[i], spend, &out[i])
		}
	}
	v.shard.mu.Unlock()
}

// each calls do for every counter of a step, under the key's lock.
func (s *MemoryStore) each(step Step, do func(*visit, *rule, Charge, *Outcome)) Result {
	rules := s.rules(step)
	out := make([]Outcome, len(rules))
	v := s.lock(step.Key, rules, s.clock.read(true))
	defer v.shard.mu.Unlock()
	for i := range rules {
		do(&v, &rules[i], step.Charges[i], &out[i])
	}
	return Result{Now: time.UnixMicro(v.now.wall), Outcomes: out}
}

// lock locks the one shard that holds all the counters of key.
func (s *MemoryStore) lock(key string, rules []rule, now instant) visit {
	hash := maphash.String(s.seed, key)
	sh := &s.shards[hash&uint64(len(s.shards)-1)]
	sh.mu.Lock()
	return visit{store: s, shard: sh, key: hash, rules: rules, now: now}
}

func (s *MemoryStore) rules(step Step) []rule {
	rules := make([]rule, len(step.Charges))
	for i, c := range step.Charges {
		rules[i] = newRule(c.Rule)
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
