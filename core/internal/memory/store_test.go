package memory

import (
	"hash/maphash"
	"math"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// These tests check the store's own bookkeeping. What its users see is tested
// in package core.

// checkStore needs a store that nobody is calling.
func checkStore(t require.TestingT, s *Store) {
	keys := 0
	for i := range s.shards {
		keys += checkShard(t, &s.shards[i], s.sweeper.due.Load())
	}
	require.Equal(t, keys, s.Keys())
	require.LessOrEqual(t, keys, s.MaxKeys())
	require.True(t, keys == 0 || s.sweeper.armed.Load(), "a store with counters has a sweep ahead")
}

func checkShard(t require.TestingT, sh *shard, sweepDue int64) (keys int) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	holders := make([]int, len(sh.rates))
	for _, c := range checkTable(t, &sh.table) {
		holders[c.rateIndex()]++
		if c.until < sweepDue {
			require.Fail(t, "a counter expires before the sweeper is due")
		}
	}
	for i, r := range sh.rates {
		require.Equal(t, holders[i], r.slots, "slots that refer to rate %d", i)
	}
	checkBlocks(t, sh)
	for c, ref := range sh.logRefs() {
		checkLog(t, ref.in(sh.logs), c)
	}
	return sh.len
}

func checkLog(t require.TestingT, entries []algorithm.Entry, c *slot) {
	var sum algorithm.Entry
	for _, e := range entries {
		if e.Until <= sum.Until || e.Units <= 0 {
			require.Failf(t, "entries must be in order and hold units", "%v", entries)
		}
		sum = algorithm.Entry{Until: e.Until, Units: sum.Units + e.Units}
	}
	require.Equal(t, algorithm.Entry{Until: c.until, Units: c.value}, sum, "a slot sums up its log")
	require.LessOrEqual(t, len(entries), algorithm.MaxEntries)
}

func ruleOf(kind algorithm.Kind, n int64, period time.Duration) Rule {
	return Rule{Rate: algorithm.NewRate(kind, n, n, period, algorithm.Calendar{Zone: time.UTC})}
}

// mixedRules gives counters of every shape. Plans of different n share them.
func mixedRules(n int64) []Rule {
	rules := []Rule{
		ruleOf(algorithm.Sliding, n, time.Minute), ruleOf(algorithm.Sliding, n, 10*time.Second),
		ruleOf(algorithm.Token, n, 2*time.Minute), ruleOf(algorithm.Leaky, n, 30*time.Second),
		ruleOf(algorithm.Fixed, n, 20*time.Second), ruleOf(algorithm.Daily, 100*n, 0),
	}
	rules[1].Shadow = true
	return rules
}

// receipt is a request's outcomes, with what it takes to settle them.
type receipt struct {
	plan *Plan
	key  string
	out  []Outcome
}

func take(p *Plan, key string, cost int64) receipt {
	costs, out := make([]int64, len(p.rules)), make([]Outcome, len(p.rules))
	for i := range costs {
		costs[i] = cost
	}
	p.Take(Owner{Key: key}, costs, Terms{MaxDelay: math.MaxInt64}, out)
	return receipt{p, key, out}
}

// adjust charges more or, with negative units, gives back up to what was charged.
func (r receipt) adjust(units int64) {
	costs, marks := make([]int64, len(r.out)), make([]algorithm.Mark, len(r.out))
	for i, o := range r.out {
		costs[i], marks[i] = max(units, -o.Charged), o.Mark
	}
	r.plan.Adjust(Owner{Key: r.key}, costs, marks, make([]Outcome, len(r.out)))
}

func TestStoreKeepsItsBooksAndSweepsUnseen(t *testing.T) {
	seeded.Check(t, 100, func(t *rapid.T) {
		clock := testclock.New(time.Date(2030, time.January, 15, 23, 55, 0, 0, time.UTC))
		// All in one shard. The first evicts; the other two have room, and only one is swept.
		stores := [3]*Store{New(rapid.IntRange(6, 20).Draw(t, "maxKeys"), clock.Now), New(100, clock.Now), New(100, clock.Now)}
		keys := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
		plans := func(t *rapid.T) (all [3]*Plan) {
			n, rules := rapid.SampledFrom([]int64{3, 70, 500}).Draw(t, "n"), rapid.IntRange(1, 6).Draw(t, "rules")
			for i, s := range stores {
				all[i] = s.Plan("test", mixedRules(n)[:rules])
			}
			return all
		}
		var receipts [][3]receipt

		t.Repeat(map[string]func(*rapid.T){
			"traffic": func(t *rapid.T) {
				all, key := plans(t), keys.Draw(t, "key")
				gap := time.Duration(rapid.IntRange(0, 1500).Draw(t, "gap")) * time.Millisecond
				for range rapid.IntRange(1, 70).Draw(t, "requests") {
					got := [3]receipt{take(all[0], key, 1), take(all[1], key, 1), take(all[2], key, 1)}
					for i, swept := range got[1].out {
						if kept := got[2].out[i]; swept.Outcome != kept.Outcome || swept.Delay != kept.Delay {
							t.Fatalf("swept: %+v, not swept: %+v", swept, kept)
						}
					}
					receipts = append(receipts, got)
					clock.Advance(gap)
				}
			},
			"settle": func(t *rapid.T) {
				if len(receipts) == 0 {
					t.Skip("no requests")
				}
				back, units := rapid.IntRange(1, len(receipts)).Draw(t, "back"), rapid.Int64Range(-1, 4).Draw(t, "units")
				for _, r := range receipts[len(receipts)-back] {
					r.adjust(units)
				}
			},
			"reset": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				for _, p := range plans(t) {
					p.Reset(Owner{Key: key})
				}
			},
			"sweep": func(t *rapid.T) {
				clock.Advance(time.Duration(rapid.IntRange(0, 90).Draw(t, "idle")) * time.Second)
				for _, s := range stores[:2] {
					s.sweep()
					for _, held := range checkTable(t, &s.shards[0].table) {
						require.Greater(t, held.until, clock.Now().UnixMicro(), "a sweep leaves nothing that expired")
					}
				}
			},
			"": func(t *rapid.T) {
				for _, s := range stores {
					checkStore(t, s)
				}
			},
		})
	})
}

// keysOfShard returns n keys that s keeps in the given shard.
func keysOfShard(s *Store, shard, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := strconv.Itoa(i); s.shardOf(maphash.Comparable(s.seed, key)) == &s.shards[shard] {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestThinShardsTakeTheirRoomFromFullOnes(t *testing.T) {
	const maxKeys, each = 1024, 100
	s := New(maxKeys, testclock.New(time.Now()).Now)
	require.Len(t, s.shards, 4)
	p := s.Plan("test", []Rule{ruleOf(algorithm.Fixed, 2, time.Hour)})
	spend := func(keys []string, cost, charged int64) {
		for _, key := range keys {
			assert.Equal(t, charged, take(p, key, cost).out[0].Charged)
		}
	}
	spend(keysOfShard(s, 0, maxKeys), 1, 1)

	var wg sync.WaitGroup
	for shard := 1; shard < len(s.shards); shard++ {
		keys := keysOfShard(s, shard, each)
		wg.Go(func() {
			spend(keys, 2, 2)
			spend(keys, 1, 0)
		})
	}
	wg.Wait()

	checkStore(t, s)
	assert.Equal(t, maxKeys, s.Keys())
	assert.EqualValues(t, 3*each, s.Evictions())
	assert.Equal(t, maxKeys-3*each, s.shards[0].len)
}

func TestStoreKeepsItsBooksUnderConcurrentUse(t *testing.T) {
	clock := testclock.New(time.Now())
	s := New(512, clock.Now)
	var wg sync.WaitGroup
	for w := range 6 {
		p := s.Plan("test", mixedRules(int64(10 + w))[:w+1])
		wg.Go(func() {
			for i := range 1000 {
				key := strconv.Itoa(i * (w + 1) % 300)
				take(p, key, 2).adjust(int64(i%4 - 2))
				if i%17 == 0 {
					p.Reset(Owner{Key: key})
				}
				if w == 0 && i%10 == 0 {
					clock.Advance(time.Second)
					s.sweep()
				}
			}
		})
	}
	wg.Wait()
	checkStore(t, s)

	clock.Advance(48 * time.Hour)
	s.sweep()
	assert.Zero(t, s.Keys())
	for i := range s.shards {
		sh := &s.shards[i]
		assert.True(t, sh.slots == nil && sh.rates == nil && sh.logs == nil, "an empty shard holds no memory")
	}
}

func TestShardsFillWholeCacheLines(t *testing.T) {
	if strconv.IntSize != 64 {
		t.Skip("the padding is for 64-bit processors")
	}
	assert.EqualValues(t, 128, reflect.TypeFor[shard]().Size())
}

func TestRatesThatDifferInAnyWayAreHeldApart(t *testing.T) {
	var sh shard
	for want, r := range []algorithm.Rate{
		algorithm.NewRate(algorithm.Token, 5, 5, time.Hour, algorithm.Calendar{}), algorithm.NewRate(algorithm.Sliding, 5, 5, time.Hour, algorithm.Calendar{}),
		algorithm.NewRate(algorithm.Token, 6, 5, time.Hour, algorithm.Calendar{}), algorithm.NewRate(algorithm.Token, 5, 6, time.Hour, algorithm.Calendar{}),
		algorithm.NewRate(algorithm.Token, 5, 5, time.Minute, algorithm.Calendar{}),
	} {
		assert.Equal(t, want, sh.holdRate(&r))
	}
}

func TestTakeOneAfterTheSystemClockWasSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(10, nil)
		bucket, daily := s.Plan("a", []Rule{ruleOf(algorithm.Token, 1, time.Minute)}), s.Plan("a", []Rule{ruleOf(algorithm.Daily, 1, 0)})
		bucket.TakeOne("k", 1)
		s.clock.skew.Store(time.Hour.Microseconds())

		out, at, _ := bucket.TakeOne("k", 1)
		assert.Equal(t, time.Minute, out.Wait, "a bucket goes by the steady clock")
		assert.Equal(t, time.Now().Add(time.Hour).UnixMicro(), at, "the client is told the wall clock")
		out, _, _ = daily.TakeOne("k", 1)
		assert.Equal(t, 24*time.Hour, out.ResetAfter, "the calendar reads the wall clock anew")
	})
}

func TestMembersOfOneKeySpreadOverAllShards(t *testing.T) {
	s := New(1<<20, nil)
	p := s.Plan("api", []Rule{{Rate: algorithm.NewRate(algorithm.Fixed, 5, 5, time.Hour, algorithm.Calendar{}), PerMember: true}})
	for i := range 100 * len(s.shards) {
		p.Take(Owner{"global", strconv.Itoa(i)}, []int64{1}, Terms{}, make([]Outcome, 1))
	}
	for i := range s.shards {
		require.Less(t, s.shards[i].len, 200)
	}
}
