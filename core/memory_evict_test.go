package core_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// flood makes one request for each of n new keys, and may run on any goroutine.
func flood(t *testing.T, l *core.Limiter, prefix string, n int) {
	t.Helper()
	for i := range n {
		if d, err := l.Allow(t.Context(), prefix+strconv.Itoa(i)); err != nil || !d.Allowed {
			assert.Failf(t, "a new key must pass", "%+v, error %v", d, err)
			return
		}
	}
}

func TestMaxKeysIsAHardBound(t *testing.T) {
	for _, maxKeys := range []int{1, 2, 3, 7, 8, 9, 255, 511, 512, 513, 1025, 5000} {
		t.Run(strconv.Itoa(maxKeys), func(t *testing.T) {
			store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys, Now: noon})
			l := limiterIn(store, core.TokenBucket(5, time.Hour))

			flood(t, l, "a", maxKeys)
			assert.Equal(t, core.MemoryStats{Keys: maxKeys}, store.Stats(), "nothing goes before the bound")
			flood(t, l, "b", 1000)
			assert.Equal(t, core.MemoryStats{Keys: maxKeys, Evictions: 1000}, store.Stats())
			assert.Equal(t, 5, admittedOf(t, l, "newcomer", 10), "a full store still limits")
		})
	}
}

func TestConcurrentFloodKeepsTheBoundAndFreesNoExhaustedKey(t *testing.T) {
	const maxKeys, exhausted, workers, each = 1024, 300, 8, 1000
	underEveryKind(t, 3, time.Hour, func(t *testing.T, limit core.Limit) {
		store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys, Now: noon})
		l := limiterIn(store, limit)
		for i := range exhausted {
			decide(t, l, strconv.Itoa(i), 3)
		}

		var wg sync.WaitGroup
		for w := range workers {
			wg.Go(func() {
				for batch := range each / 10 {
					flood(t, l, fmt.Sprintf("%d/%d/", w, batch), 10)
					assert.LessOrEqual(t, store.Stats().Keys, maxKeys)
				}
			})
		}
		wg.Wait()

		assert.Equal(t, core.MemoryStats{Keys: maxKeys, Evictions: exhausted + workers*each - maxKeys}, store.Stats())
		for i := range exhausted {
			assert.False(t, decide(t, l, strconv.Itoa(i), 1).Allowed, "key %d", i)
		}
	})
}

func TestFloodOfKeysThatUseUpTheirLimitFreesNoBlockedKey(t *testing.T) {
	const maxKeys, blocked = 1000, 100
	underEveryKind(t, 10, time.Hour, func(t *testing.T, limit core.Limit) {
		l := limiterIn(core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys, Now: noon}), limit)
		for i := range blocked {
			assert.NoError(t, l.Block(t.Context(), strconv.Itoa(i), 15*time.Minute))
		}
		for i := range 10 * maxKeys {
			assert.NoError(t, ticketOf(t, l, "flood"+strconv.Itoa(i), 10).Settle(t.Context(), int64(10+i%2*1000)))
		}
		for i := range blocked {
			assert.True(t, decide(t, l, strconv.Itoa(i), 1).Blocked, "key %d", i)
		}
	})
}

func TestFloodOfBansLeavesRoomForCounting(t *testing.T) {
	const maxKeys, customers = 2000, 50
	l := limiterIn(core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys, Now: noon}), core.Monthly(10, nil))
	for i := range 2 * maxKeys {
		assert.NoError(t, l.Block(t.Context(), "flood"+strconv.Itoa(i), time.Hour))
	}
	for round := range 12 {
		for i := range customers {
			assert.Equal(t, round < 10, decide(t, l, strconv.Itoa(i), 1).Allowed, "customer %d", i)
		}
	}
}

func TestExhaustedKeyOutlastsAFloodInATinyStore(t *testing.T) {
	underEveryKind(t, 2, time.Hour, func(t *testing.T, limit core.Limit) {
		clock := testclock.New(noon())
		l := limiterIn(core.NewMemoryStore(core.MemoryConfig{MaxKeys: 4, Now: clock.Now}), limit)
		decide(t, l, "exhausted", 2)
		clock.Advance(29 * time.Minute) // a bucket has nearly a unit back
		flood(t, l, "", 100)
		assert.False(t, decide(t, l, "exhausted", 1).Allowed)
	})
}

func TestFloodUnderALimitOfOneFreesNoOtherLimitersKey(t *testing.T) {
	store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 64, Now: noon})
	login := limiterIn(store, core.FixedWindow(5, time.Minute))
	decide(t, login, "mallory", 5)
	flood(t, limiterIn(store, core.FixedWindow(1, time.Hour)), "", 1000)
	assert.False(t, decide(t, login, "mallory", 1).Allowed)
}

func TestEvictionTakesTheLeastUsed(t *testing.T) {
	underEveryKind(t, 10, time.Hour, func(t *testing.T, limit core.Limit) {
		l := limiterIn(core.NewMemoryStore(core.MemoryConfig{MaxKeys: 5, Now: noon}), limit)
		decide(t, l, "heavy", 9)
		decide(t, l, "light", 2)
		decide(t, l, "medium", 5)
		flood(t, l, "still asking", 2)
		decide(t, l, "newcomer", 1)
		for key, want := range map[string]int64{"heavy": 1, "light": 10, "medium": 5, "newcomer": 9} {
			assert.Equal(t, want, unitsLeft(t, l, key), key)
		}
	})
}

func TestExpiredCountersGoFirstAndAreNoEvictions(t *testing.T) {
	underEveryKind(t, 5, time.Hour, func(t *testing.T, limit core.Limit) {
		clock := testclock.New(noon())
		store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 8, Now: clock.Now})
		l := limiterIn(store, limit)
		for i := range 8 {
			decide(t, l, "old"+strconv.Itoa(i), 5)
		}
		clock.Advance(31 * 24 * time.Hour)

		flood(t, l, "new", 8)
		assert.Equal(t, core.MemoryStats{Keys: 8}, store.Stats())
		for i := range 8 {
			assert.EqualValues(t, 4, unitsLeft(t, l, "new"+strconv.Itoa(i)))
		}
	})
}

func TestOnlySpendingMakesACounter(t *testing.T) {
	underEveryKind(t, 5, time.Hour, func(t *testing.T, limit core.Limit) {
		store := core.NewMemoryStore(core.MemoryConfig{Now: noon})
		l := limiterIn(store, limit)
		decide(t, l, "free", 0)
		unitsLeft(t, l, "looked at")
		assert.Zero(t, store.Stats().Keys)

		decide(t, l, "reset", 1)
		ticket, err := l.Reserve(t.Context(), "refunded", 3)
		assert.NoError(t, err)
		assert.Equal(t, 2, store.Stats().Keys)

		assert.NoError(t, l.Reset(t.Context(), "reset"))
		assert.NoError(t, ticket.Settle(t.Context(), 0))
		assert.Equal(t, core.MemoryStats{}, store.Stats())
	})
}

// A counter that was just made is the least used of all. If a key's counters
// could evict each other, it would never be limited.
func TestAKeysCountersDoNotEvictEachOther(t *testing.T) {
	for _, maxKeys := range []int{2, 4, 8, 200} {
		t.Run(strconv.Itoa(maxKeys), func(t *testing.T) {
			store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys, Now: noon})
			l := limiterIn(store, core.TokenBucket(5, time.Minute), core.FixedWindow(5, time.Hour))
			for i := range maxKeys / 2 {
				decide(t, l, strconv.Itoa(i), 5)
			}
			assert.Equal(t, 5, admittedOf(t, l, "newcomer", 20))
			assert.Equal(t, core.MemoryStats{Keys: maxKeys, Evictions: 2}, store.Stats())
		})
	}
}

// Behind a wrapper, New cannot see that the store is too small for one key.
func TestBoundHoldsEvenBelowWhatOneKeyNeeds(t *testing.T) {
	store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 1, Now: noon})
	l := limiterIn(struct{ core.Store }{store}, core.TokenBucket(5, time.Minute), core.SlidingWindow(5, time.Hour))
	flood(t, l, "", 3)
	assert.Equal(t, core.MemoryStats{Keys: 1, Evictions: 5}, store.Stats())
}

func TestKeyRefusedUnderASmallerPlanCountsAsUsedUp(t *testing.T) {
	for _, kind := range []func(int64, time.Duration) core.Limit{core.FixedWindow, core.SlidingWindow, core.TokenBucket} {
		store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 100, Now: noon})
		large, small := limiterIn(store, kind(1000, time.Hour)), limiterIn(store, kind(10, time.Hour))
		decide(t, large, "downgraded", 100)
		assert.False(t, decide(t, small, "downgraded", 1).Allowed)
		for i := range 5000 {
			decide(t, small, strconv.Itoa(i), 2)
		}
		assert.False(t, decide(t, small, "downgraded", 1).Allowed)
	}
}
