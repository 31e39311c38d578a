package core

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/testkit/seeded"

	"github.com/sluice/sluice/internal/testkit/testclock"
)

// checkStore checks the bookkeeping of a store that nobody is calling.
func checkStore(t require.TestingT, s *MemoryStore) {
	keys := 0
	for i := range s.shards {
		keys += checkShard(t, &s.shards[i], s.sweeper.due.Load())
	}
	require.Equal(t, keys, s.Stats().Keys)
	require.LessOrEqual(t, int64(keys), s.maxKeys)
	require.True(t, keys == 0 || s.sweeper.armed.Load(), "a store with counters has a sweep ahead")
}

func checkShard(t require.TestingT, sh *shard, sweepDue int64) (keys int) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	holders := make([]int, len(sh.plans))
	var refs []logRef
	for _, s := range checkTable(t, &sh.table) {
		holders[s.plan()]++
		if s.until < sweepDue {
			require.Fail(t, "a counter expires before the sweeper is due")
		}
		if sh.plans[s.plan()].kind == KindSliding && s.detail() != 0 {
			refs = append(refs, logRef(s.detail()))
			checkLog(t, sh.logs.get(logRef(s.detail())), s)
		}
	}
	for i, p := range sh.plans {
		require.Equal(t, holders[i], p.slots, "slots that point to plan %d", i)
	}
	if sh.logs != nil {
		checkArena(t, sh.logs, refs)
	}
	return sh.len
}

func checkLog(t require.TestingT, entries []logEntry, s slot) {
	var sum logEntry
	for _, e := range entries {
		if e.until <= sum.until || e.units <= 0 {
			require.Failf(t, "entries must be in order and hold units", "%v", entries)
		}
		sum = logEntry{e.until, sum.units + e.units}
	}
	require.Equal(t, logEntry{s.until, s.value}, sum, "a slot sums up its log")
	require.LessOrEqual(t, len(entries), slidingSlots+1)
}

// mixedLimits gives counters of every shape. Plans of different n share them.
func mixedLimits(n int64) []Limit {
	return []Limit{
		SlidingWindow(n, time.Minute), SlidingWindow(n, 10*time.Second).Shadow(),
		TokenBucket(n, 2*time.Minute), LeakyBucket(n, 30*time.Second).WithBurst(n),
		FixedWindow(n, 20*time.Second), Daily(100*n, nil),
	}
}

func TestStoreKeepsItsBooksAndSweepsUnseen(t *testing.T) {
	ctx := t.Context()
	seeded.Check(t, 100, func(t *rapid.T) {
		clock := testclock.New(time.Date(2030, time.January, 15, 23, 55, 0, 0, time.UTC))
		// All in one shard. The first evicts; the other two have room, and only one is swept.
		var stores [3]*MemoryStore
		for i, maxKeys := range []int{rapid.IntRange(6, 20).Draw(t, "maxKeys"), 100, 100} {
			stores[i] = NewMemoryStore(MemoryConfig{MaxKeys: maxKeys, Now: clock.Now})
		}
		keys := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
		limiters := func(t *rapid.T) (all [3]*Limiter) {
			limits := mixedLimits(rapid.SampledFrom([]int64{3, 70, 500}).Draw(t, "n"))
			limits = limits[:rapid.IntRange(1, len(limits)).Draw(t, "limits")]
			for i, s := range stores {
				all[i] = MustNew(Config{Name: "test", Store: s, Limits: limits})
			}
			return all
		}
		var tickets [][3]*Ticket

		t.Repeat(map[string]func(*rapid.T){
			"traffic": func(t *rapid.T) {
				all, key := limiters(t), keys.Draw(t, "key")
				gap := time.Duration(rapid.IntRange(0, 1500).Draw(t, "gap")) * time.Millisecond
				for range rapid.IntRange(1, 70).Draw(t, "requests") {
					var got [3]*Ticket
					for i, l := range all {
						got[i], _ = l.Reserve(ctx, key, 1)
					}
					if got[0] == nil || got[1].Decision() != got[2].Decision() {
						t.Fatalf("swept: %+v, not swept: %+v", got[1].Decision(), got[2].Decision())
					}
					tickets = append(tickets, got)
					clock.Advance(gap)
				}
			},
			"settle": func(t *rapid.T) {
				if len(tickets) == 0 {
					t.Skip("no tickets")
				}
				back, cost := rapid.IntRange(1, len(tickets)).Draw(t, "back"), rapid.Int64Range(0, 5).Draw(t, "cost")
				for _, ticket := range tickets[len(tickets)-back] {
					require.NoError(t, ticket.Settle(ctx, cost))
				}
			},
			"reset": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				for _, l := range limiters(t) {
					require.NoError(t, l.Reset(ctx, key))
				}
			},
			"sweep": func(t *rapid.T) {
				clock.Advance(time.Duration(rapid.IntRange(0, 90).Draw(t, "idle")) * time.Second)
				for _, s := range stores[:2] {
					s.sweep()
					sh := &s.shards[0]
					for _, held := range checkTable(t, &sh.table) {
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
func keysOfShard(s *MemoryStore, shard, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		key := strconv.Itoa(i)
		v := visit{store: s}
		v.lock(key)
		v.shard.mu.Unlock()
		if v.shard == &s.shards[shard] {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestThinShardsTakeTheirRoomFromFullOnes(t *testing.T) {
	const maxKeys, each = 1024, 100
	s := NewMemoryStore(MemoryConfig{MaxKeys: maxKeys, Now: testclock.New(time.Now()).Now})
	require.Len(t, s.shards, 4)
	l := MustNew(Config{Name: "test", Store: s, Limits: []Limit{FixedWindow(2, time.Hour)}})
	spend := func(ctx context.Context, keys []string, cost int64, want bool) {
		for _, key := range keys {
			d, err := l.AllowN(ctx, key, cost)
			assert.NoError(t, err)
			assert.Equal(t, want, d.Allowed)
		}
	}
	spend(t.Context(), keysOfShard(s, 0, maxKeys), 1, true)

	var wg sync.WaitGroup
	for shard := 1; shard < len(s.shards); shard++ {
		keys := keysOfShard(s, shard, each)
		wg.Go(func() {
			spend(t.Context(), keys, 2, true)
			spend(t.Context(), keys, 1, false)
		})
	}
	wg.Wait()

	checkStore(t, s)
	assert.Equal(t, MemoryStats{Keys: maxKeys, Evictions: 3 * each}, s.Stats())
	assert.Equal(t, maxKeys-3*each, s.shards[0].len)
}

func TestStoreKeepsItsBooksUnderConcurrentUse(t *testing.T) {
	clock := testclock.New(time.Now())
	s := NewMemoryStore(MemoryConfig{MaxKeys: 512, Now: clock.Now})
	var wg sync.WaitGroup
	for w := range 6 {
		l := MustNew(Config{Name: "test", Store: s, Limits: mixedLimits(int64(10 + w))[:w+1]})
		wg.Go(func() {
			for i := range 1000 {
				key := strconv.Itoa(i * (w + 1) % 300)
				ticket, err := l.Reserve(t.Context(), key, 2)
				assert.NoError(t, err)
				assert.NoError(t, ticket.Settle(t.Context(), int64(i%4)))
				if i%17 == 0 {
					assert.NoError(t, l.Reset(t.Context(), key))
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
	assert.Zero(t, s.Stats().Keys)
	for i := range s.shards {
		sh := &s.shards[i]
		assert.True(t, sh.slots == nil && sh.plans == nil && sh.logs == nil, "an empty shard holds no memory")
	}
}
