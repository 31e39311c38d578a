package core_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// crowd runs n callers at once, and returns how long all took.
func crowd(n int, call func(i int)) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { call(i) })
	}
	wg.Wait()
	return time.Since(start)
}

// inEachStore runs test in a bubble, on a limiter's own memory and on a store that is 1 ms away.
func inEachStore(t *testing.T, test func(*testing.T, core.Store)) {
	t.Run("memory", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, nil) }) })
	t.Run("distant", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newDistantStore(time.Millisecond)) })
	})
}

func TestCostlyCallerDoesNotStarve(t *testing.T) {
	const n = 90_000
	for _, limit := range []core.Limit{
		core.FixedWindow(n, time.Minute), core.SlidingWindow(n, time.Minute), core.TokenBucket(n, time.Minute), core.LeakyBucket(n, time.Minute),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			inEachStore(t, func(t *testing.T, store core.Store) {
				l := limiterIn(store, limit)
				ctx, stop := context.WithCancel(t.Context())
				crowd(9, func(i int) {
					if i == 0 {
						defer stop()
						time.Sleep(290 * time.Second) // By now the others have used up any burst.
						waited, err := timedWait(ctx, l, 10_000)
						assert.NoError(t, err)
						assert.LessOrEqual(t, waited, 65*time.Second)
						return
					}
					for start := time.Now(); ctx.Err() == nil && time.Since(start) < time.Hour; time.Sleep(2 * time.Second) {
						_, _ = l.WaitN(ctx, "k", 500)
					}
				})
			})
		})
	}
}

func TestCallersAreAdmittedInOrderOfArrival(t *testing.T) {
	for _, limit := range []core.Limit{
		core.TokenBucket(10, time.Second), core.LeakyBucket(10, time.Second).WithBurst(10), core.FixedWindow(10, time.Second), core.SlidingWindow(10, time.Second),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			inEachStore(t, func(t *testing.T, store core.Store) {
				l, admitted := limiterIn(store, limit), make([]time.Time, 100)
				decide(t, l, "k", 10)
				took := crowd(len(admitted), func(i int) {
					time.Sleep(time.Duration(i) * 7 * time.Millisecond)
					plan, err := l.Plan(limit) // An equal plan has the same queue.
					assert.NoError(t, err)
					_, err = plan.Wait(t.Context(), "k")
					assert.NoError(t, err)
					admitted[i] = time.Now()
				})
				assert.IsNonDecreasing(t, admitted)
				assert.Less(t, took, 11*time.Second)
			})
		})
	}
}

func TestCrowdCostsFewCallsForEachCaller(t *testing.T) {
	const callers = 2000
	for name, member := range map[string]func(int) string{"one member": func(int) string { return "" }, "a member each": strconv.Itoa} {
		for limit, needs := range map[core.Limit]time.Duration{
			core.TokenBucket(100, time.Second):   19 * time.Second,
			core.FixedWindow(100, time.Second):   19 * time.Second,
			core.SlidingWindow(100, time.Second): 19 * time.Second,
			core.LeakyBucket(100, time.Second):   20 * time.Second,
		} {
			t.Run(name+"/"+limit.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					store := countingStore{newDistantStore(15 * time.Millisecond), new(atomic.Int64)}
					l := limiterIn(store, limit)
					took := crowd(callers, func(i int) {
						_, err := l.Member(member(i)).Wait(contextFor(t, time.Minute), "k")
						assert.NoError(t, err)
					})
					assert.InDelta(t, needs, took, float64(500*time.Millisecond))
					assert.LessOrEqual(t, store.calls.Load(), int64(5*callers))
				})
			})
		}
	}
}

// watchedStore notes the most decisions that were under way at once.
type watchedStore struct {
	core.Store
	asking, most *atomic.Int64
}

func (s watchedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	defer s.asking.Add(-1)
	for asking := s.asking.Add(1); ; {
		if most := s.most.Load(); asking <= most || s.most.CompareAndSwap(most, asking) {
			return s.Store.Take(ctx, step)
		}
	}
}

func TestCrowdWithRoomGoesOnTogetherButNotAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 10 * time.Millisecond
		store := watchedStore{newDistantStore(lag), new(atomic.Int64), new(atomic.Int64)}
		l := limiterIn(store, core.FixedWindow(1e6, time.Hour))
		took := crowd(1+4*256, func(int) {
			_, err := l.Wait(t.Context(), "k")
			assert.NoError(t, err)
		})
		assert.Equal(t, 5*lag, took)
		assert.EqualValues(t, 256, store.most.Load())
	})
}

func TestAllQueuesTogetherPollTwoThousandTimesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		l, other := limiterIn(store, core.InFlight(1)), limiterIn(store.memory, core.InFlight(1))
		holders, admitted := make([]*core.Ticket, keys), make([]atomic.Bool, keys)
		for i := range holders {
			var err error
			holders[i], err = []*core.Limiter{l, other}[i%2].Reserve(t.Context(), strconv.Itoa(i), 1)
			require.NoError(t, err)
			go func() {
				ticket, err := l.WaitReserve(t.Context(), strconv.Itoa(i), 1)
				admitted[i].Store(err == nil)
				ticket.Release()
			}()
		}
		idleFor(time.Second)
		before := store.calls.Load()
		idleFor(3 * time.Second)
		assert.InDelta(t, 3*2000, store.calls.Load()-before, 20)

		holders[keys/2].Release()
		synctest.Wait()
		assert.True(t, admitted[keys/2].Load(), "a release on this replica is noticed at once")
		for i := 1; i < keys; i += 2 {
			holders[i].Release()
		}
		idleFor(keys * time.Second / 2000)
		for i := 1; i < keys; i += 2 {
			require.True(t, admitted[i].Load(), "another replica's is noticed within one round of polls")
		}
	})
}

func TestCallerWhoseDeadlineComesBeforeTheHeadsWaitEndsLeavesAtOnce(t *testing.T) {
	inEachStore(t, func(t *testing.T, store core.Store) {
		var refused atomic.Int64
		l := core.MustNew(core.Config{
			Name: "test", Store: store, Limits: []core.Limit{core.FixedWindow(1, time.Minute)},
			Observe: func(_ context.Context, e core.Event) {
				if e.Outcome() == "refused" {
					refused.Add(1)
				}
			},
		})
		decide(t, l, "k", 1)
		go func() { _, _ = l.Wait(t.Context(), "k") }()
		idleFor(time.Second)
		waited, err := timedWait(contextFor(t, 30*time.Second), l, 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, waited)

		go func() { _, _ = l.Wait(t.Context(), "k") }()
		synctest.Wait()
		waited, err = timedWait(contextFor(t, 90*time.Second), l, 1)
		assert.ErrorContains(t, err, "would outlast the deadline")
		assert.InDelta(t, 59*time.Second, waited, float64(5*time.Millisecond), "as soon as the next head has been refused")
		assert.EqualValues(t, 2, refused.Load())
	})
}

func TestCostlyNewcomerThatCannotMeetItsDeadlineLeavesAtOnce(t *testing.T) {
	pace := core.TokenBucket(60, time.Minute)
	for name, c := range map[string]struct {
		limits []core.Limit
		wait   time.Duration
	}{
		"a bucket": {[]core.Limit{pace}, 5 * time.Second},
		"a quota":  {[]core.Limit{pace, core.Daily(64, nil)}, 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			inEachStore(t, func(t *testing.T, store core.Store) {
				l := limiterIn(store, c.limits...)
				decide(t, l, "k", 60)
				defer enqueue(t, l, 1).leave()
				idleFor(5 * time.Millisecond)

				start := time.Now()
				d, err := l.WaitN(contextFor(t, 4500*time.Millisecond), "k", 5)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Zero(t, time.Since(start))
				assert.InDelta(t, c.wait, d.RetryAfter, float64(10*time.Millisecond))

				_, err = l.WaitN(contextFor(t, 4500*time.Millisecond), "k", 3)
				assert.NoError(t, err, "this one has room after 4 s")
			})
		})
	}
}

func TestCostlyNewcomerStaysWhereItsWaitIsNotKnown(t *testing.T) {
	inEachStore(t, func(t *testing.T, store core.Store) {
		l := limiterIn(store, core.SlidingWindow(10, time.Minute))
		decide(t, l, "k", 6)
		idleFor(50 * time.Second)
		decide(t, l, "k", 4)
		defer enqueue(t, l, 1).leave()
		idleFor(5 * time.Millisecond)
		_, err := timedWait(contextFor(t, 15*time.Second), l, 5)
		assert.NoError(t, err, "six units are back long before all are")
	})
}

func TestNobodyIsTurnedAwayForAWaitThatAnotherReplicaHasShortened(t *testing.T) {
	for _, limit := range []core.Limit{core.TokenBucket(60, time.Minute), core.SlidingWindow(60, time.Minute)} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l, other := limiterIn(store, limit), limiterIn(store, limit)
			first, second := ticketFor(t, other, 35), ticketFor(t, other, 25)
			head := enqueue(t, l, 50)
			require.NoError(t, first.Settle(t.Context(), 0))
			idleFor(2 * time.Second)
			time.AfterFunc(5*time.Second, func() { _ = second.Settle(t.Context(), 0) })
			_, err := timedWait(contextFor(t, 30*time.Second), l, 1)
			assert.NoError(t, err, limit)
			<-head.done
		})
	}
}

func TestPollKeepsALeakyBucketsWaitKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(0), core.LeakyBucket(1, time.Second).WithBurst(60))
		decide(t, l, "k", 60)
		defer enqueue(t, l, 20).leave()
		idleFor(2 * time.Second)
		waited, err := timedWait(contextFor(t, 30*time.Second), l, 1)
		assert.ErrorContains(t, err, "a wait of 58s")
		assert.Zero(t, waited)
	})
}

func TestReleasedPermitIsAskedForWhileAnotherStillIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 10 * time.Millisecond
		l := limiterIn(newDistantStore(lag), core.InFlight(2))
		first, second, running := ticketFor(t, l, 1), ticketFor(t, l, 1), make([]*core.Ticket, 2)
		time.AfterFunc(20*time.Millisecond, first.Release)
		time.AfterFunc(21*time.Millisecond, second.Release)
		took := crowd(2, func(i int) { running[i], _ = timedWaitReserve(t, l) })
		assert.Equal(t, 21*time.Millisecond+2*lag, took, "the release, and one decision")
		running[0].Release()
		running[1].Release()
	})
}

func TestHopelessHeadTakesOnlyThoseWithItWhoCostAsMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 10 * time.Millisecond
		l := limiterIn(newDistantStore(lag), core.FixedWindow(10, time.Hour))
		decide(t, l, "k", 9)
		took := crowd(100, func(i int) {
			cost := int64(5)
			if time.Sleep(time.Duration(i) * time.Microsecond); i == 50 {
				cost = 1
			}
			_, err := l.WaitN(contextFor(t, time.Second), "k", cost)
			assert.Equal(t, cost == 1, err == nil)
		})
		assert.Equal(t, 2*lag, took)
	})
}

func TestNoUnitIsSpentOnACallerThatMissesItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := newDistantStore(5*time.Millisecond), core.Daily(1e6, nil)
		l := limiterIn(store, core.TokenBucket(100, time.Second), quota)
		var admitted atomic.Int64
		crowd(5000, func(i int) { // Ten times the limit, so that each head is close to its deadline.
			time.Sleep(time.Duration(i) * time.Millisecond)
			if _, err := l.Wait(contextFor(t, 500*time.Millisecond), "k"); err == nil {
				admitted.Add(1)
			}
		})
		assert.Equal(t, store.charged(t, quota), admitted.Load())
		assert.Greater(t, admitted.Load(), int64(600))
	})
}

func TestGraceEndsOnTimeWhoeverIsAhead(t *testing.T) {
	for _, ahead := range []bool{false, true} {
		for _, lag := range []time.Duration{0, 2 * time.Millisecond} {
			synctest.Test(t, func(t *testing.T) {
				l := limiterIn(newDistantStore(lag), core.InFlight(1))
				defer ticketFor(t, l, 1).Release()
				if ahead {
					go func() { _, _ = l.WaitReserve(contextFor(t, time.Second), "k", 1) }()
					idleFor(10 * time.Millisecond)
				}
				crowd(50, func(i int) {
					time.Sleep(time.Duration(i) * time.Millisecond)
					start := time.Now()
					a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
					assert.NoError(t, err)
					assert.Equal(t, "inflight", a.Name)
					assert.False(t, a.Allowed)
					assert.InDelta(t, 25*time.Millisecond+4*lag, time.Since(start), float64(lag), "the grace, and its last try")
				})
				idleFor(time.Second)
			})
		}
	}
}

func TestMiddlewareTakesNoPermitFromOneWhoWaitedLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l, elsewhere := limiterIn(store, core.InFlight(1)), ticketFor(t, limiterIn(store, core.InFlight(1)), 1)
		time.AfterFunc(time.Millisecond, elsewhere.Release)
		crowd(2, func(i int) {
			time.Sleep(time.Duration(i) * 2 * time.Millisecond) // The second comes before the first has polled.
			a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
			assert.NoError(t, err)
			assert.Equal(t, i == 0, a.Allowed)
			time.Sleep(time.Second)
			a.Ticket.Release()
		})
	})
}

func TestMiddlewareDoesNotWaitBehindThoseWhoWaitForARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(5), core.FixedWindow(10, time.Hour))
		ticketFor(t, l, 9).Release()
		go func() { _, _ = l.WaitReserve(t.Context(), "k", 10) }()
		synctest.Wait()
		for _, allowed := range []bool{true, false} {
			start := time.Now()
			a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
			require.NoError(t, err)
			assert.Equal(t, allowed, a.Allowed)
			assert.Zero(t, time.Since(start))
			a.Ticket.Release()
		}
	})
}

func TestFloodStopsQueueingOnceItLacksMoreThanAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 5 * time.Millisecond
		store, quota := newDistantStore(lag), core.FixedWindow(10, time.Hour)
		l := limiterIn(store, core.InFlight(1), quota)
		defer ticketFor(t, l, 1).Release()
		// By then each head is so near the end of its grace that it no longer polls.
		time.AfterFunc(100*time.Millisecond, func() { decide(t, limiterIn(store.memory, quota), "k", 9) })
		crowd(300, func(i int) {
			time.Sleep(time.Duration(i) * 1001 * time.Microsecond)
			start := time.Now()
			if _, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{}); assert.NoError(t, err) && i >= 200 {
				assert.Equal(t, lag, time.Since(start))
			}
		})
	})
}

func TestShadowLimitsWaitDoesNotEndTheWaitForAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1), core.FixedWindow(1, time.Hour).Shadow())
		time.AfterFunc(time.Second, ticketFor(t, l, 1).Release)
		ticket, err := l.WaitReserve(contextFor(t, time.Minute), "k", 1)
		assert.NoError(t, err)
		ticket.Release()
	})
}

func TestUsedUpShadowLimitHoldsUpNobodyInAQueueForPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiterOf(core.InFlight(2), core.FixedWindow(1, time.Hour).Shadow()), time.Now()
		time.AfterFunc(time.Second+time.Millisecond, ticketFor(t, l, 1).Release)
		time.AfterFunc(time.Second+time.Millisecond, ticketFor(t, l, 1).Release)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				ticket, err := l.WaitReserve(contextFor(t, time.Minute), "k", 1)
				assert.NoError(t, err)
				assert.Equal(t, time.Duration(1+i/2)*time.Second+time.Millisecond, time.Since(start), "caller %d", i)
				time.Sleep(time.Second)
				ticket.Release()
			})
			synctest.Wait()
		}
		wg.Wait()
	})
}
