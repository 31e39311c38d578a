package core_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func inEveryMode(t *testing.T, test func(*testing.T, core.FailureMode)) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}

// failingOver returns a limiter whose store is still well.
func failingOver(mode core.FailureMode, replicas int, limits ...core.Limit) (*core.Limiter, *faultyStore) {
	store := newFaultyStore()
	return core.MustNew(core.Config{Name: "api", Store: store, OnStoreError: mode, Replicas: replicas, Limits: limits}), store
}

func TestWhoDecidesWhenTheStoreFails(t *testing.T) {
	want := map[core.FailureMode]core.Decision{
		core.FailLocal:  {Allowed: true, Degraded: true, Name: "1h", Limit: 10, Remaining: 9, ResetAfter: time.Hour},
		core.FailOpen:   {Allowed: true, Degraded: true},
		core.FailClosed: {},
	}
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		throughEveryMethod(t, func(t *testing.T, ask decider) {
			store := newFaultyStore()
			l, events := observed(core.Config{Store: store, OnStoreError: mode, Limits: hourlyLimits(1)})
			store.fail(io.EOF)

			d, err := ask(t.Context(), l, "k", 1)
			assert.Equal(t, want[mode], d)
			require.Len(t, *events, 1)
			event := (*events)[0]
			assert.Equal(t, d, event.Decision)
			assert.ErrorIs(t, event.Err, core.ErrUnavailable)
			assert.ErrorIs(t, event.Err, io.EOF)
			if mode == core.FailClosed {
				assert.Equal(t, event.Err, err)
			} else {
				assert.NoError(t, err)
			}
		})
	})
}

func TestFailLocalGivesEachReplicaItsPart(t *testing.T) {
	underEveryKind(t, 10, time.Hour, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			for replicas, part := range map[int]int{0: 10, 1: 10, 2: 5, 3: 4, 10: 1, 1000: 1} {
				l, store := failingOver(core.FailLocal, replicas, limit)
				assert.Equal(t, 10, admittedOf(t, l, "before", 20), "a working store gives the whole limit")
				store.fail(io.EOF)
				assert.Equal(t, part, admittedOf(t, l, "k", 20), "%d replicas", replicas)

				d := decide(t, l, "k", 1)
				assert.True(t, d.Degraded)
				assert.EqualValues(t, 10, d.Limit)
			}
		})
	})
}

func TestFailLocalDividesTheRateToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := failingOver(core.FailLocal, 4, core.LeakyBucket(8, time.Second))
		store.fail(io.EOF)
		decide(t, l, "k", 1)
		assert.Equal(t, time.Second/2, decide(t, l, "k", 1).Delay)
	})
}

func TestFailLocalAdmitsACostAboveItsPartAsDebt(t *testing.T) {
	for limit, repaid := range map[core.Limit]time.Duration{
		core.FixedWindow(100, time.Minute):                time.Minute,
		core.SlidingWindow(100, time.Minute):              time.Minute,
		core.TokenBucket(100, time.Minute):                4 * time.Minute,
		core.LeakyBucket(100, time.Minute).WithBurst(100): 4 * time.Minute,
	} {
		t.Run(limit.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, store := failingOver(core.FailLocal, 4, limit)
				store.fail(io.EOF)

				decide(t, l, "used", 1)
				assert.False(t, decide(t, l, "used", 26).Allowed, "only an unused counter takes debt")
				_, err := l.AllowN(t.Context(), "k", 101)
				assert.ErrorIs(t, err, core.ErrCostTooHigh)

				assert.True(t, decide(t, l, "k", 100).Allowed)
				assert.False(t, decide(t, l, "k", 1).Allowed)
				time.Sleep(repaid - time.Millisecond)
				assert.Equal(t, time.Millisecond, decide(t, l, "k", 100).RetryAfter)
				time.Sleep(time.Millisecond)
				assert.True(t, decide(t, l, "k", 100).Allowed)
			})
		})
	}
}

func TestUnitsInDoubtCountInTheFallbackUntilTheStoreDecidesAgain(t *testing.T) {
	// The store's clock stands still, so ours must too, or its answers would seem older than the calls before them.
	synctest.Test(t, func(t *testing.T) {
		l, store := failingOver(core.FailLocal, 1, hourlyLimits(1)...)
		decide(t, l, "k", 2)
		store.fail(io.EOF)
		assert.EqualValues(t, 3, decide(t, l, "k", 5).Remaining, "they count on top of what the store last said")

		store.heal()
		unitsLeft(t, l, "k")
		store.fail(io.EOF)
		assert.EqualValues(t, 3, decide(t, l, "k", 0).Remaining, "a store may answer reads, and lose all that is written")

		store.heal()
		d := decide(t, l, "k", 1)
		assert.False(t, d.Degraded)
		assert.EqualValues(t, 7, d.Remaining, "the store may have them, so they are not written back")

		store.fail(io.EOF)
		plan, err := l.Plan(core.FixedWindow(100, time.Hour))
		require.NoError(t, err)
		assert.EqualValues(t, 100-3-1, decide(t, plan, "k", 1).Remaining, "by now it has all that it will ever have")

		assert.ErrorIs(t, l.Reset(t.Context(), "k"), core.ErrUnavailable)
		assert.EqualValues(t, 9, decide(t, l, "k", 1).Remaining, "Reset reaches them all the same")
	})
}

func TestAReloadKeepsItsFallbackOnlyThroughPlan(t *testing.T) {
	l, store := failingOver(core.FailLocal, 1, hourlyLimits(1)...)
	store.fail(io.EOF)
	decide(t, l, "k", 10)

	reloaded, err := l.Plan(hourlyLimits(1)...)
	require.NoError(t, err)
	assert.False(t, decide(t, reloaded, "k", 1).Allowed)
	rebuilt := core.MustNew(core.Config{Name: l.Name(), Store: store, Limits: hourlyLimits(1)})
	assert.True(t, decide(t, rebuilt, "k", 1).Allowed, "docs/redis.md warns of this")
}

func TestUsageAndResetReportAFailure(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		l, store := failingOver(mode, 1, hourlyLimits(1)...)
		both := func(ctx context.Context) []error {
			usage, err := l.Usage(ctx, "k")
			assert.Nil(t, usage)
			return []error{err, l.Reset(ctx, "k")}
		}
		for _, err := range both(cancelledContext(t)) {
			assert.Equal(t, context.Canceled, err)
		}
		store.fail(io.EOF)
		for _, err := range both(t.Context()) {
			assert.ErrorIs(t, err, core.ErrUnavailable)
			assert.ErrorIs(t, err, io.EOF)
		}
	})
}

func TestBadCostIsNoStoreFailure(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		l, store := failingOver(mode, 1, hourlyLimits(1)...)
		store.fail(io.EOF)
		for cost, want := range map[int64]string{-1: "cost is -1", 11: `11 is more than limit "1h"`} {
			d, err := l.AllowN(t.Context(), "k", cost)
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, core.ErrUnavailable)
			assert.Zero(t, d)
		}
	})
}

func TestShadowLimitsAloneAdmitWhateverTheStoreDoes(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		l, store := failingOver(mode, 1, core.FixedWindow(1, time.Hour).Shadow())
		d, err := l.Allow(cancelledContext(t), "k")
		require.NoError(t, err)
		assert.Equal(t, core.Decision{Allowed: true}, d)

		store.fail(io.EOF)
		assert.Equal(t, 3, admittedOf(t, l, "k", 3))
		assert.True(t, decide(t, l, "k", 1).Degraded)
	})
}

func TestHangingUpIsNoWayAroundTheStore(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		throughEveryMethod(t, func(t *testing.T, ask decider) {
			l, _ := failingOver(mode, 1, hourlyLimits(1)...)
			decide(t, l, "k", 10)
			for _, ctx := range []context.Context{cancelledContext(t), contextFor(t, 0)} {
				d, err := ask(ctx, l, "k", 1)
				assert.Equal(t, ctx.Err(), err)
				assert.Zero(t, d)
			}
		})
	})
}

// lateContext is past its deadline, but its timer has not fired yet.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Now().Add(-time.Nanosecond), true }

func TestADeadlineThatTheSocketNoticedFirstIsTheCallers(t *testing.T) {
	l, store := failingOver(core.FailOpen, 1, hourlyLimits(1)...)
	store.fail(errors.New("i/o timeout"))
	d, err := l.Allow(lateContext{t.Context()}, "k")
	assert.Equal(t, context.DeadlineExceeded, err)
	assert.Zero(t, d)
}

func TestTheStoresOwnTimeoutIsAFailure(t *testing.T) {
	l, store := failingOver(core.FailOpen, 1, hourlyLimits(1)...)
	store.fail(context.DeadlineExceeded)
	assert.Equal(t, core.Decision{Allowed: true, Degraded: true}, decide(t, l, "k", 1))
}

// muteStore answers without outcomes.
type muteStore struct{ core.Store }

func (muteStore) Take(context.Context, core.Step) (core.Result, error) { return core.Result{}, nil }

func TestAnAnswerWithoutOutcomesIsAFailure(t *testing.T) {
	l := core.MustNew(core.Config{Name: "api", Store: muteStore{}, OnStoreError: core.FailClosed, Limits: hourlyLimits(2)})
	_, err := l.Allow(t.Context(), "k")
	assert.ErrorIs(t, err, core.ErrUnavailable)
	assert.ErrorContains(t, err, "0 outcomes for 2 counters")
}
