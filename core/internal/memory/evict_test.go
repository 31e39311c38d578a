package memory

import (
	"hash/maphash"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// slotsOf looks without stamping. The store must have one shard.
func slotsOf(p *Plan, key string) (slots []*slot) {
	loc := p.store.locationOf(maphash.Comparable(p.store.seed, key))
	for _, id := range []uint64{p.rules[0].id, p.blockID(false)} {
		if c := loc.shard.get(loc.slotHash(id)); c != nil {
			slots = append(slots, c)
		}
	}
	return slots
}

func TestOrderOfEviction(t *testing.T) {
	clock := testclock.New(time.Now())
	s := New(100, clock.Now)
	sh, p := &s.shards[0], s.Plan("test", []Rule{ruleOf(algorithm.Fixed, 10, time.Hour)})
	permits := s.Plan("permits", []Rule{ruleOf(algorithm.Sliding, 10, time.Hour)})
	permits.rules[0].InFlight = true
	nextEpoch := func() { sh.stamped = sh.epochLen }

	take(permits, "running", 1)
	p.Block(Owner{Key: "blocked"}, time.Minute)
	take(p, "in debt", 10).adjust(1e9)
	take(p, "used up, and asked later", 10)
	clock.Advance(time.Second)
	take(p, "used up, and renews sooner", 10)
	clock.Advance(time.Second)
	take(p, "used up", 10)
	nextEpoch()
	take(p, "half used", 5)
	take(p, "used up, and asked later", 1)
	nextEpoch()
	take(p, "one unit", 1)
	nextEpoch()
	p.Block(Owner{Key: "asking, and blocked"}, time.Minute)
	nextEpoch()
	take(p, "asking, and used up", 10)
	take(p, "asking", 1)

	left := []string{
		"one unit", "half used", "used up, and renews sooner", "used up", "used up, and asked later", "in debt", "blocked",
		"asking", "asking, and used up", "asking, and blocked", "running",
	}
	newcomer := step{Plan: p, time: s.clock.read(false), key: s.locationOf(1), member: s.locationOf(1)}
	for len(left) > 0 {
		held := slices.DeleteFunc(slices.Clone(left), func(key string) bool { return len(slotsOf(p, key))+len(slotsOf(permits, key)) == 0 })
		require.Equal(t, left, held)
		left = left[1:]
		// A search may stop after a sample that has a counter with room. So the first begins where the least used is.
		from := uint64(0)
		if held[0] == "one unit" {
			from = slotsOf(p, held[0])[0].hash
		}
		newcomer.evict(sh, from)
	}
}

func TestEpochCountsSlotsAndNotRequestsAndNoStampComesRound(t *testing.T) {
	s := New(80, testclock.New(time.Now()).Now)
	sh, p := &s.shards[0], s.Plan("test", []Rule{ruleOf(algorithm.Token, 10, time.Hour)})
	take(p, "idle", 1)
	for range 1000 {
		p.TakeOne("hot", 1)
	}
	assert.Zero(t, sh.age(slotsOf(p, "idle")[0]))
	for i := range 1000 {
		take(p, strconv.Itoa(i%70), 1)
		require.EqualValues(t, min((i+2)/10, oldest), min(sh.age(slotsOf(p, "idle")[0]), oldest), "after %d others", i+2)
	}
}

func TestSlotKeepsItsStampAndFlagsWhenItsRateOrItsLogMoves(t *testing.T) {
	clock := testclock.New(time.Now())
	s := New(80, clock.Now)
	sh, p := &s.shards[0], s.Plan("test", []Rule{ruleOf(algorithm.Sliding, 10, time.Minute)})
	p.rules[0].InFlight, sh.epoch = true, 5*oneEpoch
	take(p, "k", 1)
	clock.Advance(2 * time.Second)
	take(s.Plan("test", []Rule{ruleOf(algorithm.Sliding, 20, time.Minute)}), "k", 1)
	sh.copyLogs(100)
	assert.Equal(t, uint64(5*oneEpoch|running), slotsOf(p, "k")[0].extra&(stampMask|running))
}
