package core

import (
	"math"
	"runtime"
)

// Eviction compares evictSample counters, and up to evictSearch while all
// that it has seen are used up, since dropping one of those forgives a client.
const (
	evictSample = 8
	evictSearch = 256
)

// makeRoom accounts for one more counter in the visit's shard, and evicts one
// if the store is at its bound.
func (v *visit) makeRoom(hash uint64) {
	s, own := v.store, v.shard
	// A shard far below its share would offer a poor choice, and stay small.
	enough := max(int(s.maxKeys)/len(s.shards)*3/4, 1)
	for next := hash; ; next++ {
		if keys := s.keys.Load(); keys < s.maxKeys {
			if s.keys.CompareAndSwap(keys, keys+1) {
				return
			}
			continue
		}
		if own.len >= enough {
			v.evict(own, hash)
			return
		}
		// Waiting for a second lock could deadlock.
		other := &s.shards[next&uint64(len(s.shards)-1)]
		if !other.mu.TryLock() {
			runtime.Gosched()
			continue
		}
		full := other.len >= enough
		if full {
			v.evict(other, hash)
		}
		other.mu.Unlock()
		if full {
			return
		}
	}
}

// evict removes a counter from near hash, where the memory is in cache already.
// Hashes are secret, so these neighbours are a random sample.
func (v *visit) evict(sh *shard, hash uint64) {
	victim, least := 0, math.Inf(1)
	i, limit := sh.home(hash), min(sh.len, evictSearch)
	for seen := 0; seen < limit && (seen < evictSample || least >= 1); i++ {
		if i == len(sh.slots) {
			i = 0
		}
		candidate := &sh.slots[i]
		if candidate.hash == 0 {
			continue
		}
		seen++
		left := sh.expiresIn(candidate, v.now)
		if left <= 0 {
			victim = i
			break
		}
		use := sh.use(candidate, left)
		if v.owns(candidate.hash) {
			use = math.MaxFloat64 // a key whose counters evicted each other would be unlimited
		}
		if use < least || use == least && candidate.until < sh.slots[victim].until {
			victim, least = i, use
		}
	}
	if sh.expiresIn(&sh.slots[victim], v.now) > 0 {
		v.store.evictions.Add(1)
	}
	sh.release(&sh.slots[victim])
	sh.remove(victim)
}

// use ranks a counter that expires in left: the fraction of its capacity that
// is used, but below zero for a single unit, so that a flood of one-request
// keys ranks lowest even under a limit of 1.
func (sh *shard) use(s *slot, left int64) float64 {
	p := &sh.plans[s.plan()]
	units := s.value
	if p.kind.bucket() {
		b := s.bucket()
		_, used := b.used(&p.rate, b.until-left)
		units, _ = used.divUp(p.per)
	}
	fraction := float64(units) / float64(p.capacity)
	if units == 1 {
		return fraction - 1
	}
	return fraction
}
