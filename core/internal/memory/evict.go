package memory

import (
	"math"
	"runtime"
)

// A full store must keep whoever is still asking, or new clients would evict each other and
// none would be limited. A list in order of use would cost two pointers for each slot. Instead a
// shard counts time in epochs, and each step stamps its slots with the present one.
//
// An epoch ends once an eighth of a full shard has been stamped. So the slots of this epoch and the last are at most
// a quarter of it, and there are always others to evict.
const epochsPerShard = 8

// Eviction compares evictSample idle counters. Until it has seen one that is less than half used
// it goes on, up to evictSearch slots, since dropping any other forgives a client much.
// If a quarter of the store is such counters, it finds none once in 100 million times.
const (
	evictSample = 8
	evictSearch = 64
)

// use returns hash's slot, or nil, and stamps it.
func (sh *shard) use(hash uint64) *slot {
	c := sh.get(hash)
	if c != nil {
		sh.restamp(c)
	}
	return c
}

// restamp counts a slot once in each epoch, so that one busy key cannot age the others.
func (sh *shard) restamp(c *slot) {
	if c.extra&stampMask != sh.epoch {
		sh.stamp(c)
	}
}

func (sh *shard) stamp(c *slot) {
	if sh.stamped == sh.epochLen {
		sh.nextEpoch()
	}
	sh.stamped++
	c.setStamp(sh.epoch)
}

// A stamp has room for 32 epochs. So that none comes round and passes for a new one, older ones are brought up to oldest, twice in each round.
const oldest = 15

func (sh *shard) nextEpoch() {
	sh.epoch, sh.stamped = (sh.epoch+oneEpoch)&stampMask, 0
	if sh.epoch/oneEpoch%(oldest+1) != 0 {
		return
	}
	for i := range sh.slots {
		if c := &sh.slots[i]; c.hash != 0 && sh.age(c) > oldest {
			c.setStamp(sh.epoch - oldest*oneEpoch)
		}
	}
}

// age returns how many epochs ago c was stamped.
func (sh *shard) age(c *slot) uint64 { return (sh.epoch - c.extra&stampMask) & stampMask / oneEpoch }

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
	victim, lowest := 0, math.Inf(1)
	i, limit := sh.home(hash), min(sh.len, evictSearch)
	for seen, idle := 0, 0; seen < limit && (idle < evictSample || lowest >= rankUsedUp/2.0); i++ {
		if i == len(sh.slots) {
			i = 0
		}
		c := &sh.slots[i]
		if c.hash == 0 {
			continue
		}
		seen++
		if sh.expiresIn(c, s.time) <= 0 {
			victim = i
			break
		}
		rank := sh.rank(c, s.time)
		if rank <= rankBlock {
			idle++
		}
		if rank > lowest || rank == lowest && !sh.isOlder(c, &sh.slots[victim]) {
			continue
		}
		if s.owns(c.hash) {
			rank = rankOwn
		}
		if rank <= lowest {
			victim, lowest = i, rank
		}
	}
	if sh.expiresIn(&sh.slots[victim], s.time) > 0 {
		s.store.evictions.Add(1)
	}
	sh.releaseRate(&sh.slots[victim])
	sh.remove(victim)
}

// The lowest rank is evicted first. An idle counter's is the fraction of its capacity that is used.
const (
	rankUsedUp  = 1  // and a debt is between this and the next
	rankBlock   = 2  // above every counter, since a flood's keys can use up their limits with one request each
	rankAsking  = 4  // is added for a counter or block that was stamped in this epoch or the last
	rankRunning = 8  // its requests need not ask again to hold their permits
	rankOwn     = 10 // a key whose counters evicted each other would be unlimited
)

func (sh *shard) rank(c *slot, now instant) float64 {
	switch {
	case c.extra&running != 0:
		return rankRunning
	case sh.age(c) < 2:
		return rankAsking + sh.idleRank(c, now)
	}
	return sh.idleRank(c, now)
}

// idleRank puts a counter that holds a single unit below zero, so that a flood of
// one-request keys is evicted first even under a limit of 1.
func (sh *shard) idleRank(c *slot, now instant) float64 {
	r, units := sh.rateOf(c), c.value
	switch {
	case r.Kind == blockKind:
		return rankBlock
	case c.extra&usedUp != 0:
		return rankUsedUp
	case r.Kind.IsBucket():
		units = sh.bucket(c).UsedAt(now.steady)
	}
	switch fraction := float64(units) / float64(r.Capacity); {
	case units == 1:
		return fraction - 1
	case fraction > 1:
		return rankBlock - 1/fraction
	default:
		return fraction
	}
}

func (sh *shard) isOlder(a, b *slot) bool {
	return sh.age(a) > sh.age(b) || sh.age(a) == sh.age(b) && a.until < b.until
}
