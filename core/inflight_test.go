package core_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// distantStore is a memory store on the bubble's clock, whose replies take a while and can fail.
type distantStore struct {
	*faultyStore
	lag time.Duration
}

func newDistantStore(lag time.Duration) distantStore {
	return distantStore{&faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{})}, lag}
}

func (s distantStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	result, err := s.faultyStore.Take(ctx, step)
	if time.Sleep(s.lag); ctx.Err() != nil {
		return core.Result{}, ctx.Err()
	}
	return result, err
}

func (s distantStore) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	defer time.Sleep(s.lag)
	return s.faultyStore.Adjust(ctx, step)
}

func (s distantStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	defer time.Sleep(s.lag)
	return s.faultyStore.Peek(ctx, step)
}

// charged is what the store has counted of the key under a limit, even while it is cut off.
func (s distantStore) charged(t *testing.T, limit core.Limit) int64 {
	t.Helper()
	usage, err := limiterIn(s.memory, limit).Usage(t.Context(), "k")
	require.NoError(t, err)
	return usage[0].Used
}

// held is how many of the key's permits the store counts.
func (s distantStore) held(t *testing.T) int64 {
	t.Helper()
	return s.charged(t, core.InFlight(1))
}

func hasRoom(t *testing.T, l *core.Limiter) bool {
	t.Helper()
	ticket, err := l.Reserve(t.Context(), "k", 1)
	require.NoError(t, err)
	defer ticket.Release()
	return ticket.Decision().Allowed
}

var errNotSent = fmt.Errorf("%w: no connection", core.ErrUnavailable)

func TestCallsThatCouldReleaseNothingNameReserve(t *testing.T) {
	for _, limit := range []core.Limit{core.InFlight(1), core.InFlight(1).Shadow()} {
		l := limiterOf(core.Daily(5, nil), limit)
		_, err := l.Allow(t.Context(), "k")
		assert.ErrorContains(t, err, "use Reserve")
		_, err = l.WaitN(t.Context(), "k", 0)
		assert.ErrorContains(t, err, "use Reserve")
		assert.EqualValues(t, 5, unitsLeft(t, l, "k"))
	}
	(*core.Ticket)(nil).Release()
}

func TestRequestOfAnHourKeepsItsPermit(t *testing.T) {
	for name, store := range map[string]func() core.Store{
		"memory":  func() core.Store { return nil },
		"wrapped": func() core.Store { return wrappedMemoryOnClock(time.Now) },
		"distant": func() core.Store { return newDistantStore(30 * time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := limiterIn(store(), core.Daily(1e6, nil), core.InFlight(2))
				long, other := ticketFor(t, l, 1), ticketFor(t, l, 1)
				for start := time.Now(); time.Since(start) < time.Hour; time.Sleep(2700 * time.Millisecond) {
					require.False(t, hasRoom(t, l), "after %v", time.Since(start))
				}
				other.Release()
				long.Release()
				usage, err := l.Usage(t.Context(), "k")
				require.NoError(t, err)
				assert.Equal(t, []int64{2, 0}, []int64{usage[0].Used, usage[1].Used})
			})
		})
	}
}

func TestReleaseDuringARenewalFreesItsOwnPermitAndNoOther(t *testing.T) {
	const lag = 100 * time.Millisecond
	for into := -lag / 2; into <= 5*lag/2; into += lag / 2 {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(lag)
			l := limiterIn(store, core.InFlight(2))
			others := make(chan *core.Ticket)
			go func() { // Its units share their entries with ours.
				other, _ := l.Reserve(t.Context(), "k", 1)
				others <- other
			}()
			ticket, other := ticketFor(t, l, 1), <-others
			idleFor(5*time.Second + into)
			ticket.Release()
			idleFor(2 * lag)
			assert.EqualValues(t, 1, store.held(t), "released %v into the renewal", into)
			other.Release()
			idleFor(6 * time.Second)
			assert.Zero(t, store.held(t), "released %v into the renewal", into)
		})
	}
}

func TestDroppedTicketStopsBeingRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(2))
		kept := ticketFor(t, l, 1)
		ticketFor(t, l, 1)
		for tries := 0; !hasRoom(t, l); tries++ { // Cleanups run outside the bubble, when they get to it.
			require.Less(t, tries, 1000)
			runtime.GC()
			idleFor(15 * time.Second)
		}
		idleFor(time.Minute)
		assert.EqualValues(t, 1, unitsLeft(t, l, "k"))
		kept.Release()
	})
}

func TestCallerThatLeavesDuringTheDecisionLeaksNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(10 * time.Millisecond)
		l := limiterIn(store, core.InFlight(1))
		ticket, err := l.Reserve(contextFor(t, time.Millisecond), "k", 1)
		require.NoError(t, err)
		ticket.Release()
		_, err = l.Reserve(cancelledContext(t), "k", 1)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, store.held(t))
	})
}

func TestCallerThatLeavesDuringADelayFreesItsPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(2), core.LeakyBucket(1, time.Minute).WithBurst(5))
		ticketFor(t, l, 1).Release()
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(30*time.Second, leave)
		_, err := l.WaitReserve(ctx, "k", 1)
		assert.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, 2, unitsLeft(t, l, "k"))
	})
}

func TestFailedReleaseIsRepeatedOnlyIfItCannotHaveRun(t *testing.T) {
	for name, c := range map[string]struct {
		cut  func(*faultyStore)
		held int64
	}{
		"never sent":   {func(s *faultyStore) { s.fail(errNotSent) }, 1},
		"reply lost":   {func(s *faultyStore) { s.loseReplies(io.EOF) }, 1},
		"request lost": {func(s *faultyStore) { s.fail(io.EOF) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := limiterIn(store, core.InFlight(2))
				ticket, other := ticketFor(t, l, 1), ticketFor(t, l, 1)
				c.cut(store.faultyStore)
				ticket.Release()
				idleFor(1500 * time.Millisecond)
				store.heal()
				idleFor(time.Second)
				assert.Equal(t, c.held, store.held(t))
				idleFor(13 * time.Second)
				assert.EqualValues(t, 1, store.held(t), "the lease has lapsed")
				other.Release()
			})
		})
	}
}

func TestPermitOutlastsAnOutageOfEightSeconds(t *testing.T) {
	for begins := time.Duration(0); begins < 6*time.Second; begins += 700 * time.Millisecond {
		for _, fault := range []error{errNotSent, io.EOF} {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(100 * time.Millisecond)
				ticket := ticketFor(t, limiterIn(store, core.InFlight(1)), 1)
				time.AfterFunc(begins, func() { store.fail(fault) })
				time.AfterFunc(begins+8*time.Second, store.heal)
				for range 300 {
					idleFor(100 * time.Millisecond)
					require.Positive(t, store.held(t), "in an outage from %v", begins)
				}
				ticket.Release()
				assert.Zero(t, store.held(t))
			})
		}
	}
}

func TestRenewalInDoubtIsTriedAgainBeforeTheLeaseLapses(t *testing.T) {
	for inDoubtAt := 5 * time.Second; inDoubtAt <= 13*time.Second; inDoubtAt += time.Second {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			defer ticketFor(t, limiterIn(store, core.InFlight(1)), 1).Release()
			for range 2 { // The second outage must not go by the lease that the first one met.
				store.fail(errNotSent)
				time.AfterFunc(inDoubtAt-time.Millisecond, func() { store.fail(io.EOF) })
				time.AfterFunc(inDoubtAt+time.Millisecond, store.heal)
				for range 200 {
					idleFor(100 * time.Millisecond)
					require.Positive(t, store.held(t), "after a try in doubt at %v", inDoubtAt)
				}
			}
		})
	}
}

func TestRenewalsWhoseRepliesAreLostLeaveFewUnitsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		ticket := ticketFor(t, limiterIn(store, core.InFlight(5)), 1)
		store.loseReplies(io.EOF)
		idleFor(11 * time.Second)
		store.heal()
		ticket.Release()
		assert.EqualValues(t, 2, store.held(t))
	})
}

func TestRenewalsInDoubtComeCloserOnlyJustBeforeTheLeaseLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		defer ticketFor(t, limiterIn(store, core.InFlight(1)), 1).Release()
		store.fail(errNotSent)
		idleFor(5 * time.Second)
		store.fail(io.EOF)
		var tries []int
		for second := 6; second <= 24; second++ {
			before := store.calls.Load()
			if idleFor(time.Second); store.calls.Load() > before {
				tries = append(tries, second)
			}
		}
		assert.Equal(t, []int{6, 10, 13, 14, 15, 19, 23}, tries)
		store.heal()
	})
}

func TestGraceDoesNotGrowWithTheTimeThatAStoreTakesToFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(100 * time.Millisecond)
		store.fail(io.EOF)
		l := limiterIn(store, core.InFlight(1))
		defer ticketFor(t, l, 1).Release()
		start := time.Now()
		a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
		require.NoError(t, err)
		assert.False(t, a.Allowed)
		assert.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

func TestFailedReleaseIsGivenUpOnceTheLeaseHasLapsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		ticket := ticketFor(t, limiterIn(store, core.InFlight(1)), 1)
		store.fail(errNotSent)
		ticket.Release()
		idleFor(15 * time.Second)
		calls := store.calls.Load()
		idleFor(time.Minute)
		assert.Equal(t, calls, store.calls.Load())
	})
}

func TestRequestThatAShadowWouldHaveRefusedNeverTakesAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.InFlight(1).Shadow())
		first, second := ticketFor(t, l, 1), ticketFor(t, l, 1)
		defer second.Release()
		first.Release()
		idleFor(6 * time.Second)
		assert.EqualValues(t, 1, unitsLeft(t, l, "k"))
	})
}

func TestAdmitWaitsForAReleaseThatIsBehindARenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(60 * time.Millisecond)
		longPoll := ticketFor(t, limiterIn(store, core.InFlight(1)), 1)
		idleFor(5*time.Second + time.Millisecond)
		go longPoll.Release()
		a, err := limiterIn(store, core.InFlight(1)).Admit(t.Context(), "k", 1, core.AdmitOptions{})
		require.NoError(t, err)
		assert.True(t, a.Allowed)
		a.Ticket.Release()
	})
}

func TestFailLocalCapsAtItsPartAndRunningRequestsFollowTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := core.MustNew(core.Config{Name: "test", Store: store, Replicas: 2, Limits: []core.Limit{core.InFlight(6)}})
		before := ticketFor(t, l, 1)
		store.fail(errNotSent)
		idleFor(6 * time.Second)
		during, brief := ticketFor(t, l, 1), ticketFor(t, l, 1)
		assert.True(t, during.Decision().Degraded)
		idleFor(time.Minute)
		assert.False(t, hasRoom(t, l), "the fallback, with its 3 permits, counts the request from before the outage")
		brief.Release()
		assert.True(t, hasRoom(t, l))
		assert.Zero(t, store.held(t))

		store.heal()
		idleFor(5500 * time.Millisecond)
		assert.EqualValues(t, 2, store.held(t))
		store.fail(errNotSent)
		assert.Zero(t, ticketFor(t, l, 1).Decision().Remaining, "they still hold their permits in the fallback")
		store.heal()
		before.Release()
		during.Release()
		assert.Zero(t, store.held(t))
	})
}

func TestStoreThatIsBackGivesAReplicaNoSecondSetOfPermits(t *testing.T) {
	for _, outage := range []time.Duration{0, time.Minute + 500*time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			store, quota := newDistantStore(0), core.Monthly(100, nil)
			l := limiterIn(store, core.InFlight(2), quota)
			store.fail(errNotSent)
			first, second := ticketFor(t, l, 1), ticketFor(t, l, 1)
			defer second.Release()
			idleFor(outage)
			flush(t, store.faultyStore, l)
			ticket, err := l.Reserve(t.Context(), "k", 10)
			require.NoError(t, err)
			assert.Equal(t, core.Decision{Name: "inflight", Limit: 2, RetryAfter: time.Second, ResetAfter: time.Second}, ticket.Decision())
			assert.Equal(t, []int64{0, 2}, []int64{store.held(t), store.charged(t, quota)}, "the refusal spends nothing")
			first.Release()
			assert.True(t, hasRoom(t, l))
		})
	}
}

func TestRequestOfAnOutageJoinsTheStoreWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		store.fail(errNotSent)
		defer ticketFor(t, limiterIn(store, core.InFlight(1)), 1).Release()
		store.heal()
		idleFor(time.Second)
		assert.EqualValues(t, 1, store.held(t))
	})
}

func TestRequestThatFailOpenLetInIsCountedOnceTheStoreIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := core.MustNew(core.Config{Name: "test", Store: store, OnStoreError: core.FailOpen, Limits: []core.Limit{core.InFlight(1)}})
		store.fail(io.EOF)
		a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
		require.NoError(t, err)
		store.heal()
		idleFor(6 * time.Second)
		assert.EqualValues(t, 1, store.held(t))
		a.Ticket.Release()
		assert.Zero(t, store.held(t))
	})
}

func TestAdmitWaitsAMomentForAPermitAndForNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, events := newDistantStore(0), 0
		l := core.MustNew(core.Config{
			Name: "test", Store: store, Limits: []core.Limit{core.InFlight(1), core.FixedWindow(3, time.Second)},
			Observe: func(context.Context, core.Event) { events++ },
		})
		admit := func(allowed bool, after time.Duration) *core.Ticket {
			t.Helper()
			start, before := time.Now(), events
			a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
			require.NoError(t, err)
			assert.Equal(t, allowed, a.Allowed)
			assert.Equal(t, after, time.Since(start))
			assert.Equal(t, before+1, events, "it is one decision")
			return a.Ticket
		}
		first := admit(true, 0)
		admit(false, 25*time.Millisecond)
		time.AfterFunc(3*time.Millisecond, first.Release)
		admit(true, 3*time.Millisecond).Release()

		elsewhere := ticketFor(t, limiterIn(store, core.InFlight(1)), 1)
		time.AfterFunc(3*time.Millisecond, elsewhere.Release)
		defer admit(true, 5*time.Millisecond).Release()
		admit(false, 0)
	})
}

func TestTicketsAllocateLittle(t *testing.T) {
	ctx, l := context.Background(), limiterOf(core.Daily(1e6, nil), core.TokenBucket(1e6, time.Hour))
	for _, cost := range []int64{4, 25} {
		assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
			ticket, _ := l.Reserve(ctx, "key", 10)
			_ = ticket.Settle(ctx, cost)
		}), 4.0)
	}
	assert.EqualValues(t, 1_000_000-101*29, unitsLeft(t, l, "key"))

	l = limiterOf(core.Daily(1e6, nil), core.InFlight(1))
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		ticket, _ := l.Reserve(ctx, "key", 1)
		ticket.Release()
	}), 8.0)
	assert.EqualValues(t, 1_000_000-101, unitsLeft(t, l, "key"))
}

func TestHoldingServesOnlyForAPermitThatIsHeldAndWillDo(t *testing.T) {
	reserve := func(l *core.Limiter, key string) *core.Ticket {
		ticket, err := l.Reserve(t.Context(), key, 1)
		require.NoError(t, err)
		t.Cleanup(ticket.Release)
		return ticket
	}
	l := limiterOf(core.InFlight(1))
	larger, err := l.Plan(core.InFlight(10))
	require.NoError(t, err)
	shadow, err := l.Plan(core.InFlight(1).Shadow().Named(l.Rules()[0].Name))
	require.NoError(t, err)
	released := reserve(l, "k")
	released.Release()
	admits := func(holding *core.Ticket) bool {
		a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{Holding: holding})
		require.NoError(t, err)
		return a.Allowed
	}
	inShadow := reserve(shadow, "k")
	assert.False(t, admits(inShadow))
	inShadow.Release()

	held := reserve(l, "k")
	assert.True(t, admits(held))
	for name, ticket := range map[string]*core.Ticket{
		"released": released, "refused": reserve(l, "k"), "another key's": reserve(l, "other"),
		"another limiter's": reserve(limiterOf(core.InFlight(1)), "k"), "a larger plan's": reserve(larger, "k"),
	} {
		assert.False(t, admits(ticket), name)
	}
	_, err = l.Admit(t.Context(), "k", -1, core.AdmitOptions{Holding: held})
	assert.Error(t, err)
}
