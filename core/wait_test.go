package core_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// timedWait is WaitN on the key "k", and how long it took.
func timedWait(ctx context.Context, l *core.Limiter, cost int64) (time.Duration, error) {
	start := time.Now()
	_, err := l.WaitN(ctx, "k", cost)
	return time.Since(start), err
}

func TestWaitLetsACrowdGoAtTheLimitsPace(t *testing.T) {
	for limit, seconds := range map[core.Limit][]time.Duration{
		core.FixedWindow(2, 2*time.Second):              {0, 0, 2, 2, 4},
		core.SlidingWindow(2, 2*time.Second):            {0, 0, 2, 2, 4},
		core.TokenBucket(2, 2*time.Second):              {0, 0, 1, 2, 3},
		core.LeakyBucket(2, 2*time.Second):              {0, 1, 2, 3, 4},
		core.LeakyBucket(2, 2*time.Second).WithBurst(2): {0, 1, 2, 3, 4},
		core.LeakyBucket(1, time.Hour).Shadow():         {0, 0, 0, 0, 0},
		core.Daily(4, nil):                              {0, 0, 0, 0, 86400}, // a bubble starts at midnight
	} {
		t.Run(limit.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := limiterOf(limit)
				waits := make([]time.Duration, len(seconds))
				var wg sync.WaitGroup
				for i := range waits {
					wg.Go(func() {
						var err error
						waits[i], err = timedWait(t.Context(), l, 1)
						assert.NoError(t, err)
					})
				}
				wg.Wait()
				slices.Sort(waits)
				for i, want := range seconds {
					assert.Equal(t, want*time.Second, waits[i], "caller %d", i)
				}
			})
		})
	}
}

func TestWaitReportsTheDelayThatItWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.LeakyBucket(1, time.Second))
		decide(t, l, "k", 3)
		start := time.Now()
		d, err := l.Wait(context.Background(), "k")
		require.NoError(t, err)
		assert.Equal(t, 3*time.Second, time.Since(start))
		assert.Equal(t, core.Decision{
			Allowed: true, Delay: 3 * time.Second, Name: "1s", Limit: 10, Remaining: 6, ResetAfter: 4 * time.Second,
		}, d)
	})
}

func TestWaitNWaitsForTheWholeCostOnEveryLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.TokenBucket(5, 5*time.Second), core.FixedWindow(10, time.Minute))
		for _, step := range []struct {
			cost int64
			wait time.Duration
		}{{5, 0}, {3, 3 * time.Second}, {3, 57 * time.Second}} {
			waited, err := timedWait(t.Context(), l, step.cost)
			require.NoError(t, err)
			assert.Equal(t, step.wait, waited)
		}
	})
}

func TestWaitAndTheDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		limit core.Limit
		wait  time.Duration
	}{
		"a refusal":               {core.FixedWindow(3, time.Minute), time.Minute},
		"a delay":                 {core.LeakyBucket(1, time.Second), 3 * time.Second},
		"a refusal, then a delay": {core.LeakyBucket(1, time.Second).WithBurst(3), 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := limiterOf(core.Daily(100, nil), c.limit)
				decide(t, l, "k", 3)

				for _, timeout := range []time.Duration{time.Nanosecond, c.wait / 2, c.wait} {
					waited, err := timedWait(contextFor(t, timeout), l, 1)
					assert.ErrorIs(t, err, context.DeadlineExceeded)
					assert.ErrorContains(t, err, c.wait.String())
					assert.Zero(t, waited, "a hopeless wait ends at once")
					assert.EqualValues(t, 97, unitsLeft(t, l, "k"), "and spends nothing")
				}

				waited, err := timedWait(contextFor(t, c.wait+time.Nanosecond), l, 1)
				require.NoError(t, err)
				assert.Equal(t, c.wait, waited)
				assert.EqualValues(t, 96, unitsLeft(t, l, "k"))
			})
		})
	}
}

func TestCancelledWaitSpendsNothing(t *testing.T) {
	for name, limit := range map[string]core.Limit{
		"during a refusal": core.FixedWindow(3, time.Hour),
		"during a delay":   core.LeakyBucket(1, time.Minute).WithBurst(10),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := limiterOf(limit, core.Daily(100, nil))
				decide(t, l, "k", 3)
				decide(t, l, "control", 3)
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Second, cancel)

				start := time.Now()
				d, err := l.Wait(ctx, "k")
				assert.ErrorIs(t, err, context.Canceled)
				assert.False(t, d.Allowed)
				assert.Equal(t, time.Second, time.Since(start))

				want, err := l.Usage(t.Context(), "control")
				require.NoError(t, err)
				got, err := l.Usage(t.Context(), "k")
				require.NoError(t, err)
				assert.Equal(t, want, got)
			})
		})
	}
}

func TestLeavingTheMiddleOfAQueueGivesNobodyTheSameTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.LeakyBucket(1, time.Second))
		decide(t, l, "k", 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, err := l.Wait(ctx, "k")
			assert.ErrorIs(t, err, context.Canceled)
		}()
		synctest.Wait()
		assert.Equal(t, 2*time.Second, decide(t, l, "k", 1).Delay)

		cancel()
		synctest.Wait()
		assert.Equal(t, 3*time.Second, decide(t, l, "k", 1).Delay)
	})
}

func TestWaitDoesNotWaitForTheImpossible(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.TokenBucket(3, time.Hour))
		start := time.Now()

		_, err := l.WaitN(t.Context(), "k", 4)
		assert.ErrorIs(t, err, core.ErrCostTooHigh)
		_, err = l.WaitN(t.Context(), "k", -1)
		assert.ErrorContains(t, err, "cost is -1")
		_, err = l.Wait(cancelledContext(t), "k")
		assert.ErrorIs(t, err, context.Canceled)

		assert.Zero(t, time.Since(start))
		assert.EqualValues(t, 3, unitsLeft(t, l, "k"))
	})
}
