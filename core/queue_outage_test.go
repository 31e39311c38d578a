package core_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestOutageNeitherEndsAWaitNorLetsTheWaiterIn(t *testing.T) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: mode, Limits: []core.Limit{core.FixedWindow(1, time.Minute)}})
			decide(t, l, "k", 1)
			time.AfterFunc(time.Second, func() { store.fail(io.EOF) })
			time.AfterFunc(30*time.Second, store.heal)
			_, waited := timedWaitReserve(t, l)
			assert.Equal(t, time.Minute, waited, mode)
		})
	}
}

func TestWaiterUnderFailLocalNoticesALocalRefund(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.SlidingWindow(1, time.Minute))
		store.fail(io.EOF)
		ticket := ticketFor(t, l, 1)
		time.AfterFunc(time.Second, func() { _ = ticket.Settle(t.Context(), 0) })
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, time.Second, waited)
	})
}

func TestNewcomerInAnOutageWaitsBehindOneThatTheStoreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.SlidingWindow(1, time.Minute))
		decide(t, l, "k", 1)
		ctx, leave := context.WithCancel(t.Context())
		go func() { _, _ = l.Wait(ctx, "k") }()
		synctest.Wait()
		store.fail(io.EOF)
		time.AfterFunc(time.Second, leave)
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, time.Minute, waited, "the store's word holds for the whole queue")
	})
}

func TestRefusalOfAHighCostHoldsNoLowerOneThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.FixedWindow(1000, time.Hour))
		decide(t, l, "k", 200)
		time.AfterFunc(time.Second, enqueue(t, l, 900).leave)
		store.fail(errNotSent)
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, time.Second, waited)
	})
}

func TestMiddlewareDoesNotCancelTheWaitThatTheStoreGaveTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := core.MustNew(core.Config{
			Name: "test", Store: store, OnStoreError: core.FailOpen, Limits: []core.Limit{core.FixedWindow(1000, time.Minute), core.InFlight(1)},
		})
		defer ticketFor(t, l, 200).Release()
		start, head, next := time.Now(), enqueue(t, l, 900), enqueue(t, l, 900)
		admission, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
		assert.NoError(t, err)
		assert.False(t, admission.Allowed)
		store.fail(errNotSent)
		head.leave()
		<-next.done
		next.ticket.Release()
		assert.Equal(t, time.Minute, time.Since(start))
		store.heal()
	})
}

func TestOutageRightAfterTheLastPermitWasTakenLetsNobodyIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(10 * time.Millisecond)
		l := limiterIn(store, core.InFlight(1))
		first := enqueue(t, l, 1)
		store.fail(errNotSent) // The first has been admitted, and the reply is on its way.
		_, err := l.WaitReserve(contextFor(t, time.Second), "k", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		store.heal()
		<-first.done
		first.ticket.Release()
	})
}

func TestPermitThatWasRefusedLongAgoHoldsNobodyInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.TokenBucket(10, time.Second).WithBurst(2), core.InFlight(2))
		for range 2 {
			time.AfterFunc(500*time.Millisecond, ticketFor(t, l, 1).Release)
		}
		time.AfterFunc(5*time.Second, func() { store.fail(errNotSent) })
		took := crowd(100, func(int) {
			ticket, _ := timedWaitReserve(t, l)
			time.Sleep(time.Millisecond)
			ticket.Release()
		})
		assert.Less(t, took, 11*time.Second, "the rate needs 10 s")
		store.heal()
		idleFor(2 * time.Second) // A refund that failed is sent again, and must end before the bubble does.
	})
}

// stallingStore answers no Take from a given time on, until its context ends.
type stallingStore struct {
	distantStore
	from time.Time
}

func (s stallingStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if time.Now().Before(s.from) {
		return s.distantStore.Take(ctx, step)
	}
	<-ctx.Done()
	return core.Result{}, ctx.Err()
}

func TestStoreThatStallsHoldsAWaiterForOnlyAMomentPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(stallingStore{newDistantStore(0), time.Now().Add(time.Millisecond)}, core.FixedWindow(1, time.Second))
		decide(t, l, "k", 1)
		waited, err := timedWait(contextFor(t, 2*time.Second), l, 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 2100*time.Millisecond, waited)
	})
}

func TestCrowdFailsTogetherWhenTheStoreDoes(t *testing.T) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			const lag = 100 * time.Millisecond
			store := newDistantStore(lag)
			store.fail(io.EOF)
			l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: mode, Limits: []core.Limit{core.FixedWindow(1000, time.Hour)}})
			took := crowd(200, func(int) {
				_, err := l.Wait(t.Context(), "k")
				assert.Equal(t, mode == core.FailClosed, err != nil)
			})
			assert.Equal(t, 2*lag, took, mode)
		})
	}
}

func TestOnlyALongOutageDecidesForThoseWhoWaitForAPermit(t *testing.T) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: mode, Limits: []core.Limit{core.InFlight(1)}})
			defer ticketFor(t, l, 1).Release()
			var done atomic.Int64
			for range 5 {
				go func() {
					_, _ = l.WaitReserve(t.Context(), "k", 1)
					done.Add(1)
				}()
			}
			time.Sleep(time.Minute + 2*time.Second)
			store.fail(errNotSent)
			time.Sleep(4 * time.Second)
			assert.Zero(t, done.Load(), mode)
			time.Sleep(2 * time.Second)
			// Under FailLocal, the running request fills this replica's part.
			assert.Equal(t, map[core.FailureMode]int64{core.FailOpen: 5, core.FailClosed: 5}[mode], done.Load(), mode)
		})
	}
}

func TestOutageDoesNotMakeAWaiterLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: core.FailOpen, Limits: []core.Limit{core.FixedWindow(1, 500*time.Millisecond)}})
		ticket := ticketFor(t, l, 1)
		time.AfterFunc(400*time.Millisecond, func() {
			store.fail(io.EOF)
			_ = ticket.Settle(t.Context(), 0) // It may have run, so the waiter asks.
		})
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, 500*time.Millisecond, waited)
	})
}

func TestWaiterForAPermitInTheFallbackGetsOneThatIsFreedThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		store.fail(errNotSent)
		l := limiterIn(store, core.InFlight(1))
		time.AfterFunc(time.Second, ticketFor(t, l, 1).Release)
		_, waited := timedWaitReserve(t, l)
		assert.Equal(t, time.Second, waited)
	})
}

func TestWaiterThatKeptItsPositionDoesNotSpinInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		limits := []core.Limit{core.InFlight(1), core.FixedWindow(1, 10*time.Millisecond)}
		l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: core.FailOpen, Limits: limits})
		time.AfterFunc(9*time.Millisecond, ticketFor(t, l, 1).Release)
		time.AfterFunc(9500*time.Microsecond, func() { store.fail(errNotSent) })
		_, err := l.WaitReserve(contextFor(t, time.Second), "k", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, store.calls.Load(), int64(30), "a try every 50 ms")
	})
}

func TestWaiterIsChargedOnceThoughRepliesAreLost(t *testing.T) {
	quota := core.FixedWindow(10, time.Hour)
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		for _, limits := range [][]core.Limit{{quota}, {quota, core.InFlight(1)}} {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: mode, Limits: limits})
				defer ticketFor(t, l, 10).Release()
				time.AfterFunc(500*time.Millisecond, func() {
					store.loseReplies(io.EOF)
					_ = l.Reset(t.Context(), "k")
				})
				time.AfterFunc(4*time.Second, store.heal)
				ticket, waited := timedWaitReserve(t, l)
				defer ticket.Release()
				assert.Less(t, waited, 5*time.Second)
				require.NoError(t, l.Flush(t.Context()))
				assert.EqualValues(t, 1, store.charged(t, quota), "%v, with %d limits", mode, len(limits))
			})
		}
	}
}

func TestCallerThatTheFallbackRefusedIsNotChargedAgainInTheStore(t *testing.T) {
	quota := core.FixedWindow(100, time.Hour)
	wait := func(t *testing.T, l *core.Limiter) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(4*time.Second, cancel)
		_, err := l.WaitReserve(ctx, "k", 1)
		assert.ErrorIs(t, err, context.Canceled)
	}
	for name, c := range map[string]struct {
		full core.Limit
		ask  func(*testing.T, *core.Limiter)
	}{
		"waiting for a permit": {core.InFlight(1), wait},
		"waiting for a rate":   {core.FixedWindow(1, time.Minute), wait},
		"middleware":           {core.InFlight(1), func(t *testing.T, l *core.Limiter) { _, _ = l.Admit(t.Context(), "k", 1, core.AdmitOptions{}) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := limiterIn(store, quota, c.full)
				store.fail(errNotSent)
				defer ticketFor(t, l, 1).Release()
				time.AfterFunc(time.Millisecond, func() { store.loseReplies(io.EOF) })
				c.ask(t, l)
				assert.Zero(t, store.charged(t, quota))
			})
		})
	}
}

func TestCallerThatTheFallbackRefusedSendsNoEarlyTryAfterOneInDoubt(t *testing.T) {
	quota := core.FixedWindow(1000, time.Hour)
	wait := func(t *testing.T, l *core.Limiter) { _, _ = l.WaitReserve(contextFor(t, 4*time.Second), "k", 1) }
	for name, c := range map[string]struct {
		full core.Limit
		ask  func(*testing.T, *core.Limiter)
	}{
		"waiting for a permit": {core.InFlight(100), wait},
		"waiting for a rate":   {core.FixedWindow(100, 3*time.Second), wait},
		"middleware":           {core.InFlight(100), func(t *testing.T, l *core.Limiter) { _, _ = l.Admit(t.Context(), "k", 1, core.AdmitOptions{}) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				// The fallback has a hundredth of each limit, so the store itself has room for every try.
				l := core.MustNew(core.Config{Name: "test", Store: store, Replicas: 100, Limits: []core.Limit{quota, c.full}})
				store.fail(errNotSent)
				defer ticketFor(t, l, 1).Release()
				store.loseReplies(io.EOF)
				c.ask(t, l)
				assert.EqualValues(t, 1, store.charged(t, quota))
			})
		})
	}
}

func TestRunningRequestJoinsTheFallbackBeforeAWaiterIsLetIntoIt(t *testing.T) {
	for begins := 4900 * time.Millisecond; begins < 5700*time.Millisecond; begins += 7 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(150 * time.Millisecond)
			l := limiterIn(store, core.InFlight(1))
			defer ticketFor(t, l, 1).Release()
			time.AfterFunc(begins, func() { store.fail(errNotSent) })
			_, err := l.WaitReserve(contextFor(t, 12*time.Second), "k", 1)
			assert.ErrorIs(t, err, context.DeadlineExceeded, "in an outage from %v", begins)
			store.heal()
			idleFor(2 * time.Second) // A refund that failed is sent again, and must end before the bubble does.
		})
	}
}

func TestShortOutagesDoNotAddUpForThoseWhoWaitForAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: core.FailOpen, Limits: []core.Limit{core.InFlight(1)}})
		defer ticketFor(t, l, 1).Release()
		for _, begins := range []time.Duration{time.Second, 11 * time.Second} {
			time.AfterFunc(begins, func() { store.fail(errNotSent) })
			time.AfterFunc(begins+3*time.Second, store.heal)
		}
		_, err := l.WaitReserve(contextFor(t, 20*time.Second), "k", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestWaiterThatTheFallbackRefusedLearnsTheStoresWaitOnceItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(time.Millisecond)
		l := limiterIn(store, core.FixedWindow(1, time.Second))
		store.fail(errNotSent)
		ticketFor(t, l, 1)
		time.AfterFunc(900*time.Millisecond, func() {
			ticketFor(t, limiterIn(store.memory, core.FixedWindow(1, time.Second)), 1)
			store.heal()
		})
		_, err := l.Wait(contextFor(t, 1500*time.Millisecond), "k")
		assert.ErrorContains(t, err, "would outlast the deadline")
	})
}

func TestOutageRightAfterTheRefusalOfAPermitLetsNobodyIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(10 * time.Millisecond)
		l := limiterIn(store, core.InFlight(1))
		defer ticketFor(t, l, 1).Release()
		time.AfterFunc(time.Millisecond, func() { store.fail(errNotSent) })
		_, err := l.WaitReserve(contextFor(t, time.Second), "k", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		store.heal()
	})
}

// losesDecisions carries out each Take, and while told to, returns err in place of its reply. It answers all else.
type losesDecisions struct {
	distantStore
	losing *atomic.Bool
	err    error
}

func (s losesDecisions) Take(ctx context.Context, step core.Step) (core.Result, error) {
	result, err := s.distantStore.Take(ctx, step)
	if s.losing.Load() {
		return core.Result{}, s.err
	}
	return result, err
}

func TestStoreThatLosesOnlyDecisionsGetsAnEarlyTryEveryFourSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := losesDecisions{newDistantStore(0), new(atomic.Bool), io.EOF}, core.FixedWindow(1000, time.Hour)
		l := core.MustNew(core.Config{Name: "test", Store: store, Replicas: 1000, Limits: []core.Limit{quota}})
		store.losing.Store(true)
		ticketFor(t, l, 1) // This uses up the fallback.
		go func() { _, _ = l.Wait(t.Context(), "k") }()
		time.Sleep(11 * time.Second)
		assert.EqualValues(t, 1+4, store.charged(t, quota), "two tries at once, and two more 4 to 5 s apart")
	})
}

func TestWaiterSoonAsksAgainAfterEachOfTwoLostReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := losesDecisions{newDistantStore(0), new(atomic.Bool), io.EOF}
		l := limiterIn(store, core.InFlight(1), core.FixedWindow(100, time.Hour))
		running := ticketFor(t, l, 10)
		for i, at := range []time.Duration{time.Second, 2 * time.Second} {
			time.AfterFunc(at-time.Millisecond, func() {
				store.losing.Store(true)
				assert.NoError(t, running.Settle(t.Context(), int64(9-i))) // A refund makes the waiter ask.
			})
			time.AfterFunc(at+time.Millisecond, func() { store.losing.Store(false) })
		}
		time.AfterFunc(2510*time.Millisecond, running.Release)
		ticket, waited := timedWaitReserve(t, l)
		defer ticket.Release()
		assert.Equal(t, 2510*time.Millisecond, waited)
	})
}

func TestWaiterKeepsAskingAStoreThatCertainlyCountedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := losesDecisions{newDistantStore(0), new(atomic.Bool), errNotSent} // as a read-only Redis
		l := limiterIn(store, core.InFlight(1), core.FixedWindow(100, time.Hour))
		running := ticketFor(t, l, 10)
		time.AfterFunc(1010*time.Millisecond, func() {
			store.losing.Store(true)
			assert.NoError(t, running.Settle(t.Context(), 9)) // A refund makes the waiter ask.
		})
		time.AfterFunc(2010*time.Millisecond, func() { store.losing.Store(false) })
		time.AfterFunc(2020*time.Millisecond, running.Release)
		ticket, waited := timedWaitReserve(t, l)
		defer ticket.Release()
		assert.Equal(t, 2020*time.Millisecond, waited)
	})
}
