package core_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// timedWaitReserve is WaitReserve on the key "k", and how long it took.
func timedWaitReserve(t *testing.T, l *core.Limiter) (*core.Ticket, time.Duration) {
	start := time.Now()
	ticket, err := l.WaitReserve(t.Context(), "k", 1)
	assert.NoError(t, err)
	return ticket, time.Since(start)
}

func TestWaiterNoticesWhatComesBack(t *testing.T) {
	const after = 10*time.Second + 7*time.Millisecond
	check := func(t *testing.T, limit core.Limit, giveBack func(*core.Limiter, *core.Ticket)) {
		for _, here := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				giver := limiterIn(store, limit)
				waiter, err := giver.Plan(limit)
				require.NoError(t, err)
				if !here {
					waiter = limiterIn(store, limit)
				}
				first := ticketFor(t, giver, 1)
				time.AfterFunc(after, func() { giveBack(giver, first) })
				_, waited := timedWaitReserve(t, waiter)
				if here {
					assert.Equal(t, after, waited)
				} else {
					assert.InDelta(t, after+450*time.Millisecond, waited, float64(450*time.Millisecond), "on another replica")
				}
			})
		}
	}
	reset := func(l *core.Limiter, _ *core.Ticket) { assert.NoError(t, l.Reset(context.Background(), "k")) }
	underEveryKind(t, 1, time.Hour, func(t *testing.T, limit core.Limit) {
		check(t, limit, func(_ *core.Limiter, ticket *core.Ticket) { assert.NoError(t, ticket.Settle(context.Background(), 0)) })
		check(t, limit, reset)
	})
	for _, limit := range []core.Limit{core.InFlight(1), core.InFlight(1).PerMember()} {
		check(t, limit, func(_ *core.Limiter, ticket *core.Ticket) { ticket.Release() })
		check(t, limit, func(l *core.Limiter, ticket *core.Ticket) {
			reset(l, ticket)
			time.AfterFunc(time.Second, ticket.Release)
		})
	}
}

func TestSmallCostWaitsBehindALargeOneUntilThatLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.FixedWindow(10, time.Hour))
		ticket := ticketFor(t, l, 10)
		ctx, leave := context.WithCancel(t.Context())
		go func() { _, _ = l.WaitN(ctx, "k", 10) }()
		synctest.Wait()
		time.AfterFunc(time.Second, func() { _ = ticket.Settle(t.Context(), 9) })
		time.AfterFunc(time.Minute, leave)
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, time.Minute, waited)
	})
}

// slowToRefuse delays the replies to decisions, so that a release can overtake one.
type slowToRefuse struct {
	core.Store
	lag time.Duration
}

func (s slowToRefuse) Take(ctx context.Context, step core.Step) (core.Result, error) {
	defer time.Sleep(s.lag)
	return s.Store.Take(ctx, step)
}

func TestReleaseWhileTheRefusalIsOnItsWayIsNotMissed(t *testing.T) {
	const lag = 10 * time.Millisecond
	for try := range time.Duration(2) {
		synctest.Test(t, func(t *testing.T) {
			l := limiterIn(slowToRefuse{newDistantStore(0), lag}, core.InFlight(1))
			time.AfterFunc(try*lag+time.Millisecond, ticketFor(t, l, 1).Release)
			_, waited := timedWaitReserve(t, l)
			assert.Equal(t, 2*lag+try*time.Millisecond, waited)
		})
	}
}

func TestWaiterForAPermitGivesUpOnlyAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1), core.FixedWindow(2, time.Second))
		waitFor := func(timeout time.Duration) (time.Duration, error) {
			start := time.Now()
			_, err := l.WaitReserve(contextFor(t, timeout), "k", 1)
			return time.Since(start), err
		}
		first := ticketFor(t, l, 1)
		waited, err := waitFor(100 * time.Millisecond)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 100*time.Millisecond, waited)

		time.AfterFunc(50*time.Millisecond, first.Release)
		waited, err = waitFor(100 * time.Millisecond)
		assert.NoError(t, err)
		assert.Equal(t, 50*time.Millisecond, waited)

		waited, err = waitFor(100 * time.Millisecond)
		assert.ErrorContains(t, err, "a wait of 850ms", "the rate's wait is still a promise")
		assert.Zero(t, waited)
	})
}

// countingStore counts every call but Reset.
type countingStore struct {
	distantStore
	calls *atomic.Int64
}

func (s countingStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	s.calls.Add(1)
	return s.distantStore.Take(ctx, step)
}

func (s countingStore) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	s.calls.Add(1)
	return s.distantStore.Adjust(ctx, step)
}

func (s countingStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	s.calls.Add(1)
	return s.distantStore.Peek(ctx, step)
}

// hold has each caller wait for a permit and hold it for 50 ms, and returns how long all took.
func hold(t *testing.T, callers []*core.Limiter) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for _, l := range callers {
		wg.Go(func() {
			ticket, _ := timedWaitReserve(t, l)
			time.Sleep(50 * time.Millisecond)
			ticket.Release()
		})
		synctest.Wait()
	}
	wg.Wait()
	return time.Since(start)
}

func TestReleaseWakesOneOfACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		callers := slices.Repeat([]*core.Limiter{limiterIn(store, core.InFlight(20))}, 200)
		assert.Equal(t, 500*time.Millisecond, hold(t, callers))
		assert.Less(t, store.calls.Load(), int64(6*len(callers)), "waking them all would take over 9,000")
	})
}

func TestPermitGoesPastAWaiterWhoseMemberIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(2), core.InFlight(1).PerMember())
		ada := l.Member("ada")
		defer ticketFor(t, ada, 1).Release()
		bob := ticketFor(t, l.Member("bob"), 1)
		go func() { _, _ = ada.WaitReserve(t.Context(), "k", 1) }() // She finds the key full too, and so is the head of its queue.
		synctest.Wait()
		time.AfterFunc(time.Millisecond, bob.Release)
		_, waited := timedWaitReserve(t, l.Member("cy"))
		assert.Equal(t, time.Millisecond, waited)
	})
}

func TestWorkersWhoAskAgainAtOnceTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx, calls := limiterOf(core.InFlight(4)), contextFor(t, 2*time.Second), make([]int, 20)
		var wg sync.WaitGroup
		for i := range calls {
			wg.Go(func() {
				for ticket, err := l.WaitReserve(ctx, "k", 1); err == nil; ticket, err = l.WaitReserve(ctx, "k", 1) {
					calls[i]++
					time.Sleep(20 * time.Millisecond)
					ticket.Release()
				}
			})
		}
		wg.Wait()
		assert.GreaterOrEqual(t, slices.Min(calls), 20, "%v", calls)
	})
}

func TestCallerBehindAQueueStillLearnsOfAMistakeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1), core.Daily(5, nil))
		defer ticketFor(t, l, 1).Release()
		go func() { _, _ = l.WaitReserve(t.Context(), "k", 1) }()
		synctest.Wait()
		_, err := l.WaitReserve(contextFor(t, time.Second), "k", 6)
		assert.ErrorIs(t, err, core.ErrCostTooHigh)
		_, err = l.Wait(contextFor(t, time.Second), "k")
		assert.ErrorContains(t, err, "use Reserve")
	})
}

func TestPermitReachesAWaiterBehindAnotherPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := limiterOf(core.InFlight(2))
		small, err := large.Plan(core.InFlight(1))
		require.NoError(t, err)
		defer ticketFor(t, large, 1).Release()
		time.AfterFunc(10*time.Millisecond, ticketFor(t, large, 1).Release)
		go func() { _, _ = small.WaitReserve(t.Context(), "k", 1) }()
		synctest.Wait()
		_, waited := timedWaitReserve(t, large)
		assert.Equal(t, 10*time.Millisecond, waited)
	})
}

func TestHeadPollsForAPermitEvery50ms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.InFlight(1))
		time.AfterFunc(2010*time.Millisecond, ticketFor(t, limiterIn(store, core.InFlight(1)), 1).Release)
		go func() { _, _ = l.WaitReserve(contextFor(t, time.Second), "k", 1) }() // The second in the queue takes over from it.
		synctest.Wait()
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, 2050*time.Millisecond, waited)
	})
}

func TestCrowdCostsTheStoreLittleAndSoonFollowsAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crowd, lag = 500, 10 * time.Millisecond
		store, quota := countingStore{newDistantStore(lag), new(atomic.Int64)}, core.FixedWindow(crowd*10, time.Hour)
		l := limiterIn(store, quota)
		ticket := ticketFor(t, l, crowd*10)
		var wg sync.WaitGroup
		for range crowd {
			wg.Go(func() {
				_, err := l.WaitN(t.Context(), "k", 10)
				assert.NoError(t, err)
			})
		}
		time.Sleep(time.Second)
		before := store.calls.Load()
		for refund := range int64(9) {
			time.Sleep(time.Second)
			require.NoError(t, ticket.Settle(t.Context(), crowd*10-1-refund))
		}
		assert.Less(t, store.calls.Load()-before, int64(40), "nine refunds, a try after each, and the head's polls")

		start := time.Now()
		require.NoError(t, limiterIn(store, quota).Reset(t.Context(), "k"))
		wg.Wait()
		assert.Less(t, time.Since(start), time.Second)
	})
}

func TestResetWakesWhoeverItsBlockHeld(t *testing.T) {
	for _, blocked := range []string{"", "ada"} {
		synctest.Test(t, func(t *testing.T) {
			l := limiterOf(core.InFlight(5))
			for _, member := range []string{"bob", blocked} {
				require.NoError(t, l.Member(member).Block(t.Context(), "k", time.Hour))
			}
			go func() { _, _ = l.Member("bob").WaitReserve(t.Context(), "k", 1) }()
			synctest.Wait()
			time.AfterFunc(time.Second, func() { _ = l.Member(blocked).Reset(t.Context(), "k") })
			_, waited := timedWaitReserve(t, l.Member("ada"))
			assert.Equal(t, time.Second, waited)
		})
	}
}

func TestMembersWaitForTheirOwnPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1).PerMember())
		ada, bob := l.Member("ada"), l.Member("bob")
		defer ticketFor(t, ada, 1).Release()
		go func() { _, _ = ada.WaitReserve(t.Context(), "k", 1) }()
		synctest.Wait()
		first, waited := timedWaitReserve(t, bob)
		assert.Zero(t, waited)
		time.AfterFunc(time.Millisecond, first.Release)
		_, waited = timedWaitReserve(t, bob)
		assert.Equal(t, time.Millisecond, waited)
	})
}

func TestWaiterAsksAgainWhenItsBlockEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.FixedWindow(10, time.Hour))
		ticket := ticketFor(t, l, 10)
		require.NoError(t, l.Block(t.Context(), "k", 10*time.Second))
		time.AfterFunc(5*time.Second, func() { _ = ticket.Settle(t.Context(), 9) })
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, 10*time.Second, waited)
	})
}

func TestCrowdUnderARateAndInFlightDoesNotHopBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		l := limiterIn(store, core.InFlight(3), core.TokenBucket(55, time.Second).WithBurst(2))
		assert.Less(t, hold(t, slices.Repeat([]*core.Limiter{l}, 400)), 8*time.Second)
		assert.Less(t, store.calls.Load(), int64(8*400))
	})
}

func TestWaiterThatChangesQueuesKeepsItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1).PerMember(), core.InFlight(2))
		adas, bobs := ticketFor(t, l.Member("ada"), 1), ticketFor(t, l.Member("bob"), 1)
		served := make(chan string, 3)
		for _, member := range []string{"ada", "cy", "dee", "eve", "fay"} {
			go func() {
				if _, err := l.Member(member).WaitReserve(t.Context(), "k", 1); err == nil {
					served <- member
				}
			}()
			synctest.Wait()
		}
		// Ada's own permit is freed, but a caller that does not wait takes the key's.
		large, err := l.Plan(core.InFlight(3))
		require.NoError(t, err)
		defer ticketFor(t, large, 1).Release()
		adas.Release()
		synctest.Wait()
		bobs.Release()
		assert.Equal(t, "ada", <-served)
	})
}

func TestWaiterIsNotHeldUpByAnotherPlansRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := limiterOf(core.InFlight(1), core.FixedWindow(1, 500*time.Millisecond))
		fast, err := slow.Plan(core.InFlight(1))
		require.NoError(t, err)
		time.AfterFunc(time.Millisecond, ticketFor(t, slow, 1).Release)
		go func() { _, _ = slow.WaitReserve(t.Context(), "k", 1) }()
		synctest.Wait()
		_, waited := timedWaitReserve(t, fast)
		assert.Equal(t, time.Millisecond, waited)
	})
}

func TestCostlyCallerKeepsItsPositionWhetherItLacksAPermitOrARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(0), core.InFlight(1), core.SlidingWindow(100, time.Second))
		time.AfterFunc(10*time.Millisecond, ticketFor(t, l, 1).Release)
		go func() {
			start := time.Now()
			ticket, err := l.WaitReserve(t.Context(), "k", 100)
			assert.NoError(t, err)
			assert.Equal(t, time.Second, time.Since(start))
			ticket.Release()
		}()
		synctest.Wait()
		ticket, waited := timedWaitReserve(t, l)
		assert.Equal(t, 2*time.Second, waited)
		ticket.Release()
	})
}

func TestFreePermitsDoNotWakeACrowdThatItsRateWouldRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const permits, crowd = 50, 100
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		l := limiterIn(store, core.InFlight(permits), core.FixedWindow(1, 200*time.Millisecond))
		other := limiterIn(store.memory, core.InFlight(permits))
		for range permits {
			time.AfterFunc(time.Second, ticketFor(t, other, 1).Release)
		}
		hold(t, slices.Repeat([]*core.Limiter{l}, crowd))
		assert.Less(t, store.calls.Load(), int64(5*crowd))
	})
}

func TestRefundThatIsTooSmallStillShortensAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(0), core.TokenBucket(10, 10*time.Second))
		ticket := ticketFor(t, l, 10)
		time.AfterFunc(time.Second, func() { _ = ticket.Settle(t.Context(), 6) })
		start := time.Now()
		_, err := l.WaitN(t.Context(), "k", 10)
		require.NoError(t, err)
		assert.Equal(t, 6*time.Second, time.Since(start))
	})
}

func TestShortWaitCostsTwoCalls(t *testing.T) {
	for _, cost := range []int64{0, 1} {
		for _, blocked := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				store := countingStore{newDistantStore(0), new(atomic.Int64)}
				l := limiterIn(store, core.FixedWindow(1, 700*time.Millisecond))
				if ticketFor(t, l, 1); blocked {
					require.NoError(t, limiterIn(store.memory, core.FixedWindow(1, 700*time.Millisecond)).Block(t.Context(), "k", 720*time.Millisecond))
				}
				before := store.calls.Load()
				_, err := l.WaitN(t.Context(), "k", cost)
				require.NoError(t, err)
				assert.EqualValues(t, 2, store.calls.Load()-before)
			})
		}
	}
}
