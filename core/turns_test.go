package core_test

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// queued is a call of WaitReserve on the key "k" that has begun to wait.
type queued struct {
	cancel context.CancelFunc
	done   chan struct{}
	ticket *core.Ticket
}

func enqueue(t *testing.T, l *core.Limiter, cost int64) *queued {
	ctx, cancel := context.WithCancel(t.Context())
	q := &queued{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(q.done)
		start := time.Now()
		if q.ticket, _ = l.WaitReserve(ctx, "k", cost); q.ticket != nil {
			assert.LessOrEqual(t, q.ticket.Decision().Delay, time.Since(start))
		}
	}()
	synctest.Wait()
	return q
}

func (q *queued) leave() {
	q.cancel()
	<-q.done
}

// delays waits for the callers, and returns how many seconds each was delayed.
func delays(callers ...*queued) (seconds []float64) {
	for _, q := range callers {
		<-q.done
		seconds = append(seconds, q.ticket.Decision().Delay.Seconds())
	}
	return seconds
}

// eachSecond holds ten callers, who go on a second apart.
func eachSecond() core.Limit { return core.LeakyBucket(1, time.Second) }

func TestTurnGoesToTheOldestAndTheLastGoesBackToTheStore(t *testing.T) {
	for _, store := range []func() core.Store{func() core.Store { return nil }, func() core.Store { return newDistantStore(0) }} {
		synctest.Test(t, func(t *testing.T) {
			l := limiterIn(store(), eachSecond(), core.Daily(100, nil))
			decide(t, l, "k", 1)
			a, b, c, d := enqueue(t, l, 3), enqueue(t, l, 1), enqueue(t, l, 2), enqueue(t, l, 1)
			a.leave()
			usage, err := l.Usage(t.Context(), "k")
			require.NoError(t, err)
			assert.Equal(t, []int64{5, 5}, []int64{usage[0].Used, usage[1].Used})
			assert.Equal(t, []float64{1, 2, 4, 5}, delays(b, c, d, enqueue(t, l, 1)))
		})
	}
}

func TestTurnThatTheStoreKeepsGoesToTheNextNewcomer(t *testing.T) {
	for _, store := range []func() core.Store{
		func() core.Store { return core.NewMemoryStore(core.MemoryConfig{}) }, func() core.Store { return newDistantStore(0) },
	} {
		synctest.Test(t, func(t *testing.T) {
			store, limits := store(), []core.Limit{eachSecond().WithBurst(4).WithBan(time.Hour), core.Daily(100, nil)}
			l, other := limiterIn(store, limits...), limiterIn(store, limits...)
			decide(t, l, "k", 1)
			a, b, x := enqueue(t, l, 1), enqueue(t, l, 1), enqueue(t, other, 1)
			a.leave()

			require.NoError(t, l.Member("eve").Block(t.Context(), "k", time.Hour))
			refused, err := l.Member("eve").Admit(t.Context(), "k", 1, core.AdmitOptions{Wait: true})
			require.NoError(t, err)
			assert.True(t, refused.Blocked, "a spare turn is no way past a block")

			c := enqueue(t, l, 1) // The store's queue is full.
			assert.Equal(t, []float64{1, 2, 3}, delays(b, c, x))
			assert.Equal(t, []core.Usage{
				{Name: "1s", Limit: 4, Used: 4, ResetAfter: 4 * time.Second},
				{Name: "day", Limit: 100, Remaining: 96, Used: 4, ResetAfter: 24 * time.Hour},
			}, c.ticket.Usage())
		})
	}
}

// overtakingStore lets each Take reach the store a millisecond sooner than the one before.
type overtakingStore struct {
	distantStore
	calls *atomic.Int64
}

func (s overtakingStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	time.Sleep(time.Duration(20-s.calls.Add(1)) * time.Millisecond)
	return s.distantStore.Take(ctx, step)
}

func TestTurnsGoInOrderOfArrivalThoughCallsOvertakeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(overtakingStore{newDistantStore(0), new(atomic.Int64)}, eachSecond())
		var callers []*queued
		for range 6 {
			callers = append(callers, enqueue(t, l, 1))
			idleFor(time.Millisecond)
		}
		assert.InDeltaSlice(t, []float64{0, 1, 2, 3, 4, 5}, delays(callers...), 0.05)
	})
}

func TestNewcomerIsNotTurnedAwayWhileASpareTurnWouldServeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(eachSecond().WithBurst(20), core.InFlight(3))
		defer ticketFor(t, l, 1).Release()
		leaver := enqueue(t, l, 10)
		defer ticketFor(t, l, 8).Release()
		leaver.leave()
		time.AfterFunc(100*time.Millisecond, ticketFor(t, l, 1).Release) // The bucket and the permits are full.
		time.AfterFunc(50*time.Millisecond, enqueue(t, l, 1).leave)
		ticket, err := l.WaitReserve(contextFor(t, 3*time.Second), "k", 5)
		assert.NoError(t, err)
		ticket.Release()
	})
}

func TestSpareTurnIsNotPaidForTwice(t *testing.T) {
	for _, store := range []func() core.Store{
		func() core.Store { return core.NewMemoryStore(core.MemoryConfig{}) }, func() core.Store { return newDistantStore(0) },
	} {
		synctest.Test(t, func(t *testing.T) {
			l := limiterIn(store(), eachSecond())
			decide(t, l, "k", 1)
			a := enqueue(t, l, 1)
			decide(t, l, "k", 1) // This books behind it, so that the store keeps its turn.
			a.leave()
			assert.Equal(t, []float64{1, 3}, delays(enqueue(t, l, 1), enqueue(t, l, 1)))
		})
	}
}

func TestSpareTurnIsNotForOneWhoCannotWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(eachSecond())
		decide(t, l, "k", 3)
		a := enqueue(t, l, 1)
		decide(t, l, "k", 1)
		a.leave()
		for _, c := range []struct {
			maxDelay time.Duration
			allowed  bool
		}{{2 * time.Second, false}, {3 * time.Second, true}} {
			admission, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{Wait: true, MaxDelay: c.maxDelay})
			require.NoError(t, err)
			assert.Equal(t, c.allowed, admission.Allowed)
		}
	})
}

func TestSpareTurnDoesNotOutliveAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(eachSecond())
		decide(t, l, "k", 5)
		a := enqueue(t, l, 1)
		decide(t, l, "k", 1)
		a.leave()
		require.NoError(t, l.Reset(t.Context(), "k"))
		assert.Equal(t, []float64{0}, delays(enqueue(t, l, 1)))
	})
}

func TestCallerThatLeavesMakesRoomForOneThatAFullBucketRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.LeakyBucket(1, time.Minute).WithBurst(3))
		decide(t, l, "k", 1)
		ctx, leave := context.WithCancel(t.Context())
		go func() { _, _ = l.Admit(ctx, "k", 1, core.AdmitOptions{Wait: true}) }()
		synctest.Wait()
		decide(t, l, "k", 1)
		refused := enqueue(t, l, 1)
		leave()
		assert.Equal(t, []float64{60}, delays(refused))
	})
}

func TestSettlingGivesBackOnlyTheTurnThatWasHad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(eachSecond())
		decide(t, l, "k", 1)
		a, b := enqueue(t, l, 2), enqueue(t, l, 2)
		a.leave()
		c := enqueue(t, l, 2) // It books what b had booked, and gets the same mark.
		<-b.done
		require.NoError(t, b.ticket.Settle(t.Context(), 0))
		assert.EqualValues(t, 6, unitsLeft(t, l, "k"), "c waits behind b")
		<-c.done
		require.NoError(t, c.ticket.Settle(t.Context(), 1))
		assert.EqualValues(t, 9, unitsLeft(t, l, "k"), "nobody waits behind c")
	})
}

func TestTurnIsKeptOnlyIfItCannotHaveGoneBack(t *testing.T) {
	for name, c := range map[string]struct {
		cut    func(*faultyStore)
		delays []float64
	}{
		"never sent":   {func(s *faultyStore) { s.fail(errNotSent) }, []float64{1, 2}},
		"reply lost":   {func(s *faultyStore) { s.loseReplies(io.EOF) }, []float64{1, 2}},
		"request lost": {func(s *faultyStore) { s.fail(io.EOF) }, []float64{2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := limiterIn(store, eachSecond())
				decide(t, l, "k", 1)
				a := enqueue(t, l, 1)
				c.cut(store.faultyStore)
				a.leave()
				store.heal()
				assert.Equal(t, c.delays, delays(enqueue(t, l, 1), enqueue(t, l, 1)))
			})
		})
	}
}

func TestFallbacksTurnsArePassedOnToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		store.fail(errNotSent)
		l := limiterIn(store, eachSecond())
		decide(t, l, "k", 1)
		a, b := enqueue(t, l, 1), enqueue(t, l, 1)
		a.leave()
		assert.Equal(t, []float64{1, 2}, delays(b, enqueue(t, l, 1)))
	})
}

func TestMembersShareTheTurnsOfTheKeysBucketOnly(t *testing.T) {
	for limit, want := range map[core.Limit]float64{eachSecond(): 2, eachSecond().PerMember(): 1} {
		synctest.Test(t, func(t *testing.T) {
			l := limiterOf(limit)
			ada, bob := l.Member("ada"), l.Member("bob")
			decide(t, ada, "k", 1)
			decide(t, bob, "k", 1)
			a, b := enqueue(t, ada, 1), enqueue(t, bob, 1)
			a.leave()
			assert.Equal(t, []float64{want}, delays(b))
		})
	}
}

func TestThoseWhoLeaveTogetherGiveAllTheirTurnsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = 10 * time.Millisecond
		l := limiterIn(newDistantStore(lag), core.LeakyBucket(1, time.Minute).WithBurst(500))
		decide(t, l, "k", 1)
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, leave)
		took := crowd(400, func(i int) {
			_, err := l.WaitN(ctx, "k", 1+int64(i%10/9))
			assert.ErrorIs(t, err, context.Canceled)
		})
		assert.Equal(t, time.Second+lag, took)
		idleFor(lag)
		assert.EqualValues(t, 499, unitsLeft(t, l, "k"))
	})
}

func TestLeakyBucketServesItsRateThoughClientsHangUp(t *testing.T) {
	for replicas := 1; replicas <= 3; replicas++ {
		synctest.Test(t, func(t *testing.T) {
			store, limiters := newDistantStore(time.Millisecond), make([]*core.Limiter, replicas)
			for i := range limiters {
				limiters[i] = limiterIn(store, core.LeakyBucket(10, time.Second))
			}
			start, served := time.Now(), make([]time.Duration, 12*120)
			crowd(len(served), func(i int) {
				time.Sleep((time.Duration(i) * time.Second / 12).Truncate(time.Microsecond))
				ctx, hangUp := context.WithCancel(t.Context())
				defer time.AfterFunc(5*time.Second, hangUp).Stop()
				if a, err := limiters[i%replicas].Admit(ctx, "k", 1, core.AdmitOptions{Wait: true}); err == nil && a.Allowed {
					served[i] = time.Since(start)
				}
			})
			served = slices.DeleteFunc(served, func(at time.Duration) bool { return at < time.Minute || at >= 2*time.Minute })
			slices.Sort(served)
			assert.GreaterOrEqual(t, len(served), 570, "on %d replicas", replicas)
			for i := range served[1:] {
				require.InDelta(t, 100*time.Millisecond, served[i+1]-served[i], float64(time.Millisecond), "on %d replicas", replicas)
			}
			idleFor(time.Second)
		})
	}
}

// A store reads its clock before it locks the bucket, so a caller can bring an earlier time than the one before it.
func TestTurnsAdjoinThoughTheStoresClockWasReadEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var early atomic.Int64
		now := func() time.Time { return time.Now().Add(-time.Duration(early.Load())) }
		l := limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: now}), eachSecond())
		decide(t, l, "k", 1)
		first := enqueue(t, l, 1)
		early.Store(int64(time.Millisecond))
		costly := enqueue(t, l, 2)
		early.Store(0)
		first.leave()
		assert.Equal(t, []float64{1, 3}, delays(costly, enqueue(t, l, 1)))
	})
}
