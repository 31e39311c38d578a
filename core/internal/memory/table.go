package memory

import (
	"math/bits"
	"slices"
)

// slot holds one counter in 32 bytes, without pointers. What value and the detail
// mean depends on the algorithm: see state.go.
type slot struct {
	hash  uint64 // 0 in an empty slot
	until int64  // when the counter is unused again
	value int64
	extra uint64 // from the top: the index of its rate in the shard, its stamp, two flags, the detail
}

// The largest detail is a bucket's slack, which is below 10^12 and so below 2^40.
const (
	detailBits = 40
	detailMask = 1<<detailBits - 1

	// usedUp marks a slot that eviction must treat as a used-up counter, although its rate
	// does not show it, since it was refused under a smaller plan than it was last written under.
	usedUp = 1 << detailBits

	// running marks a counter whose units are the permits of running requests.
	running = usedUp << 1

	// The stamp is the shard's epoch when a step last used the slot. It counts in units of oneEpoch.
	oneEpoch  = running << 1
	stampMask = 31 * oneEpoch

	// That leaves 17 bits. A shard has more slots only in a store of over 500 million.
	rateShift = detailBits + 2 + 5
)

func (s *slot) rateIndex() int { return int(s.extra >> rateShift) }

func (s *slot) setRateIndex(i int) { s.extra = uint64(i)<<rateShift | s.extra&(1<<rateShift-1) }

func (s *slot) setStamp(epoch uint64) { s.extra = s.extra&^stampMask | epoch&stampMask }

func (s *slot) detail() int64 { return int64(s.extra & detailMask) }

func (s *slot) setDetail(detail int64) { s.extra = s.extra&^detailMask | uint64(detail) }

// set leaves the slot's rate and stamp as they are.
func (s *slot) set(until, value, detail int64) {
	s.until, s.value, s.extra = until, value, s.extra&^(detailMask|usedUp)|uint64(detail)
}

// table is a hash table with linear probing that keeps its slots in the order
// of their hashes. A search can then stop early even when the table is nearly
// full, the table can have any size, and resizing is one sequential copy: that
// is what makes it affordable to grow in small steps.
type table struct {
	slots []slot // the homes, a few more for those pushed past the last home, and an empty one
	homes int    // how many slots can be a hash's home
	len   int
}

// home returns the first slot that hash may lie in. If that is taken by a
// smaller hash, it lies further on.
func (t *table) home(hash uint64) int {
	i, _ := bits.Mul64(hash, uint64(t.homes))
	return int(i)
}

// find returns where hash is or, if it is absent, where it belongs.
func (t *table) find(hash uint64) (i int, found bool) {
	slots := t.slots
	for i = t.home(hash); i < len(slots); i++ {
		// The search ends at the first hash that is not smaller. Subtracting 1
		// turns an empty slot's 0 into the largest of all.
		if h := slots[i].hash; h-1 >= hash-1 {
			return i, h == hash
		}
	}
	return i, false
}

// get returns hash's slot, or nil. It is valid until the next insert or removal.
func (t *table) get(hash uint64) *slot {
	if i, found := t.find(hash); found {
		return &t.slots[i]
	}
	return nil
}

// insert adds an absent hash, and returns its slot. Other slots may move.
func (t *table) insert(hash uint64) *slot {
	if t.len >= t.homes-t.homes/9 {
		t.resize()
	}
	i, _ := t.find(hash)
	end := i
	for t.slots[end].hash != 0 {
		end++
	}
	if end == len(t.slots)-1 {
		t.slots = append(t.slots, slot{})
	}
	copy(t.slots[i+1:], t.slots[i:end])
	t.slots[i] = slot{hash: hash}
	t.len++
	return &t.slots[i]
}

// remove empties slot i, and moves those that it had displaced back by one.
func (t *table) remove(i int) {
	end := i + 1
	for t.slots[end].hash != 0 && t.home(t.slots[end].hash) < end {
		end++
	}
	copy(t.slots[i:], t.slots[i+1:end])
	t.slots[end-1] = slot{}
	t.len--
}

// removeFunc removes the slots for which drop returns true, in one pass, and
// gives memory back if few are left.
func (t *table) removeFunc(drop func(*slot) bool) {
	next := 0
	for i, s := range t.slots {
		if s.hash == 0 {
			continue
		}
		gone := drop(&t.slots[i])
		t.slots[i] = slot{}
		if gone {
			t.len--
			continue
		}
		next = max(next, t.home(s.hash))
		t.slots[next] = s
		next++
	}
	switch {
	case t.len == 0:
		*t = table{}
	case homesFor(t.len) < t.homes-t.homes/4:
		t.resize()
	}
}

// homesFor returns the size for n counters. Small tables grow by half; large ones,
// where memory matters, stay over four fifths full.
func homesFor(n int) int { return n + max(n/5, min(n/2, 128), 4) }

func (t *table) resize() {
	old := t.slots
	homes := homesFor(t.len)
	tail := min(homes/8, 24) + 1
	slots := slices.Grow([]slot(nil), homes+tail)
	slots = slots[:cap(slots)] // use what the allocator rounded up to
	t.homes = len(slots) - tail

	next := 0
	for i := range old {
		if old[i].hash == 0 {
			continue
		}
		next = max(next, t.home(old[i].hash))
		if next == len(slots)-1 {
			slots = append(slots, slot{})
		}
		slots[next] = old[i]
		next++
	}
	t.slots = slots
}
