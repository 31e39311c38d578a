package core_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// idleFor lets a bubble's time pass, and any sweep or renewal that is then due finish.
func idleFor(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestCounterIsSweptWithinTwoMinutesOfRefillingAndNoSooner(t *testing.T) {
	underEveryKind(t, 3, 3*time.Hour, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			store := core.NewMemoryStore(core.MemoryConfig{})
			l := limiterIn(store, limit)
			for range 2 { // the sweeper stops when the store is empty, and must start again
				refill := decide(t, l, "k", 3).ResetAfter
				idleFor(10 * time.Minute)
				assert.False(t, decide(t, l, "k", 1).Allowed)
				idleFor(refill - 10*time.Minute - time.Microsecond)
				assert.Equal(t, 1, store.Stats().Keys)
				idleFor(2 * time.Minute)
				assert.Equal(t, core.MemoryStats{}, store.Stats())
				idleFor(time.Hour + 7*time.Second)
			}
		})
	})
}

func TestShortCounterIsSweptBesideALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := core.NewMemoryStore(core.MemoryConfig{})
		decide(t, limiterIn(store, core.Monthly(5, nil)), "k", 1)
		idleFor(time.Hour)
		flood(t, limiterIn(store, core.TokenBucket(5, time.Second)), "", 100)
		idleFor(2 * time.Minute)
		assert.Equal(t, 1, store.Stats().Keys)
	})
}

func TestSweepFollowsARefillThatMoves(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*testing.T, *core.Limiter, *core.Ticket) error
		refill time.Duration
	}{
		"a refund": {func(t *testing.T, _ *core.Limiter, ticket *core.Ticket) error {
			return ticket.Settle(t.Context(), 1)
		}, time.Hour},
		"debt": {func(t *testing.T, _ *core.Limiter, ticket *core.Ticket) error {
			return ticket.Settle(t.Context(), 30)
		}, 30 * time.Hour},
		"a faster plan": {func(t *testing.T, l *core.Limiter, _ *core.Ticket) error {
			plan, err := l.Plan(core.TokenBucket(100, 10*time.Hour))
			require.NoError(t, err)
			_, err = plan.AllowN(t.Context(), "k", 0)
			return err
		}, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := core.NewMemoryStore(core.MemoryConfig{})
				l := limiterIn(store, core.TokenBucket(10, 10*time.Hour))
				require.NoError(t, c.change(t, l, ticketFor(t, l, 10)))
				idleFor(c.refill - time.Microsecond)
				assert.Equal(t, 1, store.Stats().Keys)
				idleFor(2 * time.Minute)
				assert.Zero(t, store.Stats().Keys)
			})
		})
	}
}

func TestSweepGoesByTheStoresClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := testclock.New(noon())
		store := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
		decide(t, limiterIn(store, core.FixedWindow(1, time.Second)), "k", 1)
		idleFor(time.Hour)
		assert.Equal(t, 1, store.Stats().Keys)
		clock.Advance(time.Second)
		idleFor(2 * time.Minute)
		assert.Zero(t, store.Stats().Keys)
	})
}

// The workers wake at the very instants at which the sweeper does.
func TestSweepsAmidTrafficLoseAndLeakNothing(t *testing.T) {
	underEveryKind(t, 2, 3*time.Minute, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2048})
			l := limiterIn(store, limit)
			churn := limiterIn(store, core.SlidingWindow(5, time.Second))
			decide(t, l, "exhausted", 2)
			var wg sync.WaitGroup
			for w := range 4 {
				wg.Go(func() {
					for minute := range 8 {
						flood(t, churn, strconv.Itoa(w*8+minute)+"/", 100)
						time.Sleep(time.Minute)
					}
				})
			}
			time.Sleep(time.Minute + time.Second)
			assert.False(t, decide(t, l, "exhausted", 1).Allowed)
			wg.Wait()

			require.NoError(t, l.Reset(t.Context(), "exhausted"))
			idleFor(2 * time.Minute)
			assert.Equal(t, core.MemoryStats{}, store.Stats())
		})
	})
}

// liveHeap is the number of bytes in use. Tests that call it are not parallel.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestDroppedLimitersLeaveNoGoroutineAndNoHeap(t *testing.T) {
	// A bubble cannot end while a goroutine that began in it is blocked.
	synctest.Test(t, func(t *testing.T) {
		stores := make([]weak.Pointer[core.MemoryStore], 1000)
		before := liveHeap()
		for i := range stores {
			store := core.NewMemoryStore(core.MemoryConfig{})
			decide(t, limiterIn(store, core.Monthly(5, nil)), "k", 1)
			stores[i] = weak.Make(store)
			time.Sleep(time.Millisecond) // timers that fire together leave the runtime spare goroutines
		}
		liveHeap()
		for _, store := range stores {
			require.Nil(t, store.Value(), "a pending sweep must not keep its store")
		}
		idleFor(2 * time.Minute)
		assert.Less(t, liveHeap()-before, int64(256<<10), "the stores took over 50 MB")
	})
}

func TestHeapIsReleasedOnceKeysExpire(t *testing.T) {
	for name, c := range map[string]struct {
		limit        core.Limit
		keys, rounds int
	}{
		"slots": {core.TokenBucket(5, time.Minute), 100_000, 1},
		"logs":  {core.SlidingWindow(100, time.Minute), 7_000, 16},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := core.NewMemoryStore(core.MemoryConfig{})
				before := liveHeap()
				flood(t, limiterIn(store, core.Monthly(5, nil)), "stays", 100)
				for range c.rounds {
					flood(t, limiterIn(store, c.limit), "", c.keys)
					idleFor(time.Second)
				}
				// This can be a little low: a stopped timer keeps an earlier test's store alive for a while.
				peak := liveHeap() - before
				require.Greater(t, peak, int64(2<<20))

				idleFor(3 * time.Minute)
				assert.Less(t, liveHeap()-before, peak/20)
				assert.Equal(t, core.MemoryStats{Keys: 100}, store.Stats())
			})
		})
	}
}

func TestMemoryFollowsTrafficNotTheLimitOrTheKey(t *testing.T) {
	store := core.NewMemoryStore(core.MemoryConfig{Now: noon})
	l := limiterIn(store, core.SlidingWindow(1_000_000, time.Minute))
	before := liveHeap()
	flood(t, l, string(make([]byte, 4096)), 1000)
	assert.Less(t, liveHeap()-before, int64(1000*300))
	assert.Equal(t, 1000, store.Stats().Keys)
}

// Logs that grow in step outgrow their blocks together, so none can reuse another's.
func TestBusySlidingWindowsTakeWhatTheDocsSay(t *testing.T) {
	const keys = 5000
	for _, c := range []struct{ requests, bytesEach int64 }{{2, 150}, {10, 400}, {36, 900}, {60, 1400}} {
		clock := testclock.New(noon())
		store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2 * keys, Now: clock.Now})
		l, before := limiterIn(store, core.SlidingWindow(100, time.Hour)), liveHeap()
		for range c.requests {
			flood(t, l, "", keys)
			clock.Advance(time.Hour / time.Duration(c.requests+1))
		}
		assert.Less(t, (liveHeap()-before)/keys, c.bytesEach, "%d requests", c.requests)
		assert.Equal(t, keys, store.Stats().Keys)
	}
}
