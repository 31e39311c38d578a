package memory

import (
	"hash/maphash"
	"strings"
)

// Owner says whose counters a step works on: a key's, and those of one of its members.
type Owner struct {
	Key, Member string
}

// Clone returns an owner that can outlive its request, whose buffers a framework may reuse.
func (o Owner) Clone() Owner {
	return Owner{Key: strings.Clone(o.Key), Member: strings.Clone(o.Member)}
}

// location is where the counters of a key, or of a member, are kept.
type location struct {
	hash  uint64
	shard *shard
}

// slotHash identifies the counter or block with that id. It is never 0, which
// marks an empty slot.
func (loc location) slotHash(id uint64) uint64 { return max(loc.hash^id, 1) }

func (loc location) get(id uint64) *slot { return loc.shard.use(loc.slotHash(id)) }

func (s *Store) locationOf(hash uint64) location { return location{hash, s.shardOf(hash)} }

// locationOfMember spreads a key's members over all shards, since one key may have a million.
func (s *Store) locationOfMember(key location, member string) location {
	// The odd factor keeps key "a" with member "b" apart from key "b" with member "a".
	return s.locationOf(key.hash + maphash.Comparable(s.seed, member)*0x9e3779b97f4a7c15)
}

// lockBoth never waits for one lock while it holds the other. So it cannot deadlock,
// either with another step or with makeRoom, which may be waiting for any shard.
func lockBoth(a, b *shard) {
	for a.mu.Lock(); a != b && !b.mu.TryLock(); a.mu.Lock() {
		a.mu.Unlock()
		a, b = b, a
	}
}
