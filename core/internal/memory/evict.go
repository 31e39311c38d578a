package memory

import (
	"math"
	"runtime"
)

// Eviction compares evictSample counters. While all that it has seen are used
// up it goes on, up to evictSearch, since dropping one of those forgives a client.
const (
	evictSample = 8
	evictSearch = 256
)

// makeRoom accounts for one more counter in sh, and evicts one if the store is at
// its bound.
func (s *step) makeRoom(sh *shard, hash uint64) {
	store := s.store
	// A shard that is far below its share of the counters takes its room from
	// another. Otherwise it would have few to choose from, and would stay small.
	enough := max(int(store.maxKeys)/len(store.shards)*3/4, 1)
	for next := hash; ; next++ {
		if keys := store.keys.Load(); keys < store.maxKeys {
			if store.keys.CompareAndSwap(keys, keys+1) {
				return
			}
			continue
		}
		if s.evictIfHolds(enough, sh, hash) || s.evictIfHolds(enough, store.shardOf(next), hash) {
			return
		}
	}
}

// evictIfHolds evicts from sh if that has at least so many counters. Waiting for
// one more lock could deadlock, so a busy shard is passed over.
func (s *step) evictIfHolds(enough int, sh *shard, hash uint64) bool {
	if sh != s.key.shard && sh != s.member.shard {
		if !sh.mu.TryLock() {
			runtime.Gosched()
			return false
		}
		defer sh.mu.Unlock()
	}
	if sh.len < enough {
		return false
	}
	s.evict(sh, hash)
	return true
}

// evict removes a counter from near hash, where the memory is in cache already.
// Hashes are secret, so these neighbours are a random sample.
func (s *step) evict(sh *shard, hash uint64) {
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
		if sh.expiresIn(candidate, s.time) <= 0 {
			victim = i
			break
		}
		worth := sh.worth(candidate, s.time)
		if s.owns(candidate.hash) {
			worth = math.MaxFloat64 // a key whose counters evicted each other would be unlimited
		}
		if worth < least || worth == least && candidate.until < sh.slots[victim].until {
			victim, least = i, worth
		}
	}
	if sh.expiresIn(&sh.slots[victim], s.time) > 0 {
		s.store.evictions.Add(1)
	}
	sh.releaseRate(&sh.slots[victim])
	sh.remove(victim)
}

// worth ranks a counter by the fraction of its capacity that is used. One that
// holds a single unit ranks below zero, so that a flood of one-request keys is
// evicted first even under a limit of 1.
//
// A block ranks above every counter, since a flood's keys can use up their own limits with one
// request each. But blocks beyond three quarters of a shard go first, or a flood of bans would
// leave no room for counting.
func (sh *shard) worth(c *slot, now instant) float64 {
	r, units := sh.rateOf(c), c.value
	switch {
	case r.Kind == blockKind && 4*sh.blocks > 3*sh.len:
		return -1
	case r.Kind == blockKind:
		return math.MaxFloat32
	case c.extra&usedUp != 0:
		return 1
	case r.Kind.IsBucket():
		units = sh.bucket(c).UsedAt(now.steady)
	}
	fraction := float64(units) / float64(r.Capacity)
	if units == 1 {
		return fraction - 1
	}
	return fraction
}
