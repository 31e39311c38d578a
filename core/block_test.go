package core_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestBlockTakesAMillisecondToAYear(t *testing.T) {
	l := limiterOf(core.Daily(5, nil))
	for _, d := range []time.Duration{-time.Hour, 0, time.Millisecond - 1, 366*24*time.Hour + 1} {
		assert.ErrorContains(t, l.Block(t.Context(), "k", d), "1 ms to 366 days")
		_, err := l.Plan(core.Daily(5, nil).WithBan(d))
		assert.ErrorContains(t, err, "1 ms to 366 days")
	}
	assert.True(t, decide(t, l, "k", 1).Allowed)
}

func TestWaitWaitsABlockOutAndStartsNoBan(t *testing.T) {
	for _, store := range []func(func() time.Time) core.Store{memoryOnClock, wrappedMemoryOnClock} {
		synctest.Test(t, func(t *testing.T) {
			l := limiterIn(store(time.Now), core.FixedWindow(1, time.Minute).PerMember().WithBan(time.Hour)).Member("ada")
			start := time.Now()
			require.NoError(t, l.Block(t.Context(), "k", 3*time.Second))
			_, err := l.Wait(contextFor(t, time.Second), "k")
			require.ErrorIs(t, err, context.DeadlineExceeded)

			_, err = l.Wait(t.Context(), "k")
			require.NoError(t, err)
			assert.Equal(t, 3*time.Second, time.Since(start))
			ticket, err := l.WaitReserve(t.Context(), "k", 1)
			require.NoError(t, err)
			assert.Equal(t, 63*time.Second, time.Since(start))

			require.NoError(t, ticket.Settle(t.Context(), 0))
			_, err = l.AllowN(t.Context(), "k", 2)
			require.ErrorIs(t, err, core.ErrCostTooHigh)
			assert.True(t, decide(t, l, "k", 1).Allowed)
			assert.Equal(t, time.Hour, decide(t, l, "k", 1).RetryAfter, "Allow does start one")
		})
	}
}

func TestWaitNoticesThatABlockWasLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiterOf(core.Daily(5, nil)), time.Now()
		require.NoError(t, l.Block(t.Context(), "k", time.Hour))
		time.AfterFunc(time.Minute, func() { _ = l.Reset(t.Context(), "k") })
		_, err := l.Wait(t.Context(), "k")
		require.NoError(t, err)
		assert.LessOrEqual(t, time.Since(start), time.Minute+time.Second)
	})
}

func TestWaitReserveGivesItsTurnBackIfTheCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.LeakyBucket(1, time.Second).WithBurst(5))
		decide(t, l, "k", 2)
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, leave)
		ticket, err := l.WaitReserve(ctx, "k", 3)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Nil(t, ticket)
		assert.EqualValues(t, 3, unitsLeft(t, l, "k"))
	})
}

func TestBlockOutlivesAFloodOfKeysAndMembers(t *testing.T) {
	store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: 600, Now: noon})
	l := limiterIn(store, core.FixedWindow(1e6, time.Hour), core.FixedWindow(2, time.Hour).PerMember().WithBan(time.Hour))
	require.NoError(t, l.Block(t.Context(), "blocked", time.Hour))
	require.Equal(t, 2, admittedOf(t, l.Member("banned"), "acme", 3))
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 3000 {
				_, _ = l.Member(strconv.Itoa(8*i+g)).Allow(t.Context(), "key"+strconv.Itoa(i%50))
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 600, store.Stats().Keys)
	assert.True(t, decide(t, l, "blocked", 1).Blocked)
	usage, err := l.Member("banned").Usage(t.Context(), "acme")
	require.NoError(t, err)
	assert.Equal(t, time.Hour, usage[0].BlockedFor)
}

func TestBlocksAreSweptOnceTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := core.NewMemoryStore(core.MemoryConfig{})
		l := limiterIn(store, core.Daily(5, nil))
		require.NoError(t, l.Block(t.Context(), "short", time.Minute))
		require.NoError(t, l.Block(t.Context(), "long", time.Hour))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 1, store.Stats().Keys)
		assert.True(t, decide(t, l, "long", 1).Blocked)
	})
}

func TestBlocksUnderFailLocal(t *testing.T) { synctest.Test(t, blocksUnderFailLocal) }

func blocksUnderFailLocal(t *testing.T) {
	store, down := newFaultyStore(), errors.New("down")
	limit := core.FixedWindow(2, time.Minute).PerMember().WithBan(time.Hour)
	here, there := limiterIn(store, limit), limiterIn(store, limit)
	for _, key := range []string{"set here", "lifted there"} {
		require.NoError(t, here.Block(t.Context(), key, 720*time.Hour))
	}
	require.NoError(t, there.Block(t.Context(), "seen here", time.Hour))
	require.NoError(t, there.Reset(t.Context(), "lifted there"))
	decide(t, here.Member("ada"), "seen here", 1)
	decide(t, here, "lifted there", 1)

	store.fail(down)
	assert.ErrorIs(t, here.Block(cancelledContext(t), "never set", time.Hour), context.Canceled)
	assert.True(t, decide(t, here, "never set", 1).Allowed)
	assert.ErrorIs(t, here.Block(t.Context(), "set in the outage", 720*time.Hour), core.ErrUnavailable)
	for key, wait := range map[string]time.Duration{"set here": 720 * time.Hour, "seen here": time.Hour, "set in the outage": time.Second} {
		d := decide(t, here.Member("bob"), key, 1)
		assert.True(t, d.Blocked && d.Degraded, key)
		assert.Equal(t, wait, d.RetryAfter, "only what the store has said is a promise: %s", key)
	}
	assert.Equal(t, 2, admittedOf(t, here.Member("bob"), "over its limit", 3))
	assert.False(t, decide(t, here.Member("bob"), "over its limit", 1).Blocked)
	assert.True(t, decide(t, here, "lifted there", 1).Allowed)
	assert.ErrorIs(t, here.Reset(t.Context(), "set here"), core.ErrUnavailable)
	assert.True(t, decide(t, here, "set here", 1).Allowed)
}

func TestEventOutcome(t *testing.T) {
	for want, events := range map[string][]core.Event{
		"allowed": {{Decision: core.Decision{Allowed: true}}, {Decision: core.Decision{Allowed: true, Degraded: true}, Err: core.ErrUnavailable}},
		"delayed": {{Decision: core.Decision{Allowed: true, Delay: 1}}},
		"refused": {{Decision: core.Decision{Name: "1m"}}, {Decision: core.Decision{Name: "1m"}, Err: context.DeadlineExceeded}, {Decision: core.Decision{Blocked: true}, Err: core.ErrUnavailable}},
		"error":   {{Err: core.ErrCostTooHigh}, {Err: core.ErrUnavailable}},
	} {
		for _, e := range events {
			assert.Equal(t, want, e.Outcome(), "%+v", e)
		}
	}
}
