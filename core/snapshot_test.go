package core_test

import (
	"context"
	"io"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// overtaken is a store whose next answer is held back until something else has happened.
type overtaken struct {
	*faultyStore
	by func()
}

// overtakenLimiter needs a bubble, whose clock its store goes by.
func overtakenLimiter(limits ...core.Limit) (*core.Limiter, *overtaken) {
	store := &overtaken{faultyStore: newDistantStore(0).faultyStore}
	return limiterIn(store, limits...), store
}

func (s *overtaken) hold(result core.Result, err error) (core.Result, error) {
	if by := s.by; by != nil {
		s.by = nil
		by()
	}
	return result, err
}

func (s *overtaken) Take(ctx context.Context, step core.Step) (core.Result, error) {
	return s.hold(s.faultyStore.Take(ctx, step))
}

func (s *overtaken) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	return s.hold(s.faultyStore.Peek(ctx, step))
}

func (s *overtaken) Block(ctx context.Context, step core.Step) (core.Result, error) {
	return s.hold(s.faultyStore.Block(ctx, step))
}

func (s *overtaken) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	return s.hold(s.faultyStore.Adjust(ctx, step))
}

// forEveryAnswer runs a test with each call whose answer tells of a key's blocks.
func forEveryAnswer(t *testing.T, test func(t *testing.T, ask func(*core.Limiter))) {
	for name, ask := range map[string]func(*testing.T, *core.Limiter){
		"Allow": func(t *testing.T, l *core.Limiter) { decide(t, l, "k", 1) },
		"Usage": func(t *testing.T, l *core.Limiter) { unitsLeft(t, l, "k") },
		"Block": func(t *testing.T, l *core.Limiter) { require.NoError(t, l.Block(t.Context(), "k", time.Minute)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, func(l *core.Limiter) { ask(t, l) }) })
		})
	}
}

func TestResetOfAnotherKeyOrOfAMemberLosesNoBlock(t *testing.T) {
	forEveryAnswer(t, func(t *testing.T, ask func(*core.Limiter)) {
		l, store := overtakenLimiter(core.Daily(5, nil))
		require.NoError(t, limiterIn(store, core.Daily(5, nil)).Block(t.Context(), "k", time.Hour))
		store.by = func() {
			require.NoError(t, l.Reset(t.Context(), "other"))
			require.NoError(t, l.Member("ada").Reset(t.Context(), "k"))
		}
		ask(l.Member("ada"))
		store.fail(io.EOF)
		assert.Equal(t, time.Hour, decide(t, l, "k", 1).RetryAfter)
	})
}

func TestOlderAnswerErasesNoBlockThatWasSetHere(t *testing.T) {
	forEveryAnswer(t, func(t *testing.T, ask func(*core.Limiter)) {
		for _, member := range []string{"", "ada"} {
			l, store := overtakenLimiter(core.TokenBucket(5, time.Second))
			l = l.Member(member)
			store.by = func() { require.NoError(t, l.Block(t.Context(), "k", 90*time.Second)) }
			ask(l)
			store.fail(io.EOF)
			time.Sleep(90*time.Second - time.Millisecond)
			assert.True(t, decide(t, l, "k", 1).Blocked, "member %q", member)
		}
	})
}

func TestNewestAnswerWinsThoughItArrivesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Monthly(1000, nil).WithBan(time.Hour))
		store.by = func() {
			time.Sleep(time.Microsecond)
			admittedOf(t, l, "k", 1000)
		}
		decide(t, l, "k", 1)
		store.fail(io.EOF)
		assert.True(t, decide(t, l, "k", 1).Blocked)
		time.Sleep(time.Hour)
		assert.False(t, decide(t, l, "k", 1).Allowed)
	})
}

func TestNewestAnswerWinsThoughItsCallBeganFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(&delayed{store.faultyStore}, core.Daily(100, nil))
		go func() { _, _ = l.AllowN(t.Context(), "k", 2) }() // Its answer is the first to arrive, but the other call has begun by then.
		decide(t, l, "k", 30)
		store.fail(io.EOF)
		assert.EqualValues(t, 68, decide(t, l, "k", 0).Remaining)
	})
}

// delayed is a store that a decision reaches after a millisecond for each unit of its cost.
type delayed struct{ *faultyStore }

func (s *delayed) Take(ctx context.Context, step core.Step) (core.Result, error) {
	time.Sleep(time.Duration(step.Charges[0].Cost) * time.Millisecond)
	return s.faultyStore.Take(ctx, step)
}

func TestRefundIsNotRecordedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Daily(100, nil))
		decide(t, l, "k", 50)
		ticket := ticketFor(t, l, 40)
		store.by = func() { unitsLeft(t, l, "k") }
		require.NoError(t, ticket.Settle(t.Context(), 10))
		store.fail(io.EOF)
		assert.Equal(t, 40, admittedOf(t, l, "k", 200))
	})
}

// unchanging is a store that gives one answer without allocating, until it has none.
type unchanging struct {
	core.Store
	result *core.Result
}

func (s *unchanging) Take(context.Context, core.Step) (core.Result, error) {
	if s.result == nil {
		return core.Result{}, io.EOF
	}
	return *s.result, nil
}

func TestRecordingAllocatesNothingAndSkipsACachedAnswer(t *testing.T) {
	for source, cached := range map[core.Source]bool{core.SourceHealthy: false, core.SourceCache: true} {
		usedUp := core.Outcome{Wait: time.Hour, Used: 5, ResetAfter: time.Hour}
		store := &unchanging{result: &core.Result{Outcomes: []core.Outcome{usedUp}, Source: source}}
		var limiters []*core.Limiter
		var allocations []int
		for _, mode := range []core.FailureMode{core.FailLocal, core.FailClosed} {
			l := core.MustNew(core.Config{Name: "api", Store: store, OnStoreError: mode, Limits: []core.Limit{core.Daily(5, nil)}})
			limiters = append(limiters, l)
			allocations = append(allocations, int(testing.AllocsPerRun(100, func() { _, _ = l.Allow(t.Context(), "k") })))
		}
		assert.Equal(t, allocations[1], allocations[0])
		store.result = nil
		assert.Equal(t, cached, decide(t, limiters[0], "k", 1).Allowed)
	}
}

func TestBansOutlastResetsOfOtherKeysAndThenAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(5 * time.Millisecond)
		l := limiterIn(store, core.SlidingWindow(1, time.Second).WithBan(time.Hour))
		for i := range 400 {
			time.AfterFunc(time.Duration(i)*time.Second/400, func() { assert.NoError(t, l.Reset(t.Context(), "other")) })
		}
		for i := range 40 {
			require.Equal(t, 1, admittedOf(t, l, strconv.Itoa(i), 2))
		}
		time.Sleep(time.Minute)
		store.fail(io.EOF)
		for i := range 40 {
			assert.True(t, decide(t, l, strconv.Itoa(i), 1).Blocked, "client %d", i)
		}
	})
}

func TestMembersBlockIsKeptForAnHourAndItsResetLeavesTheKeysQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Monthly(100, nil))
		decide(t, l, "k", 90)
		require.NoError(t, l.Member("ada").Block(t.Context(), "k", 720*time.Hour))
		require.NoError(t, l.Member("bob").Reset(t.Context(), "k"))
		store.fail(io.EOF)
		assert.Equal(t, 720*time.Hour, decide(t, l.Member("ada"), "k", 1).RetryAfter)
		assert.Equal(t, 10, admittedOf(t, l.Member("bob"), "k", 200))
		time.Sleep(time.Hour - time.Microsecond)
		assert.True(t, decide(t, l.Member("ada"), "k", 1).Blocked)
		time.Sleep(time.Microsecond)
		assert.False(t, decide(t, l.Member("ada"), "k", 1).Blocked, "another replica may have lifted it")
	})
}

func TestOnlyADecisionOfAHealthyStoreLiftsABlockThatWasSetHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Daily(100, nil))
		store.fail(errNotSent)
		require.ErrorIs(t, l.Block(t.Context(), "k", time.Hour), core.ErrUnavailable)
		blockedAfter := func(answer func()) bool {
			store.heal()
			answer()
			store.fail(errNotSent)
			return decide(t, l, "k", 0).Blocked
		}
		assert.True(t, blockedAfter(func() { unitsLeft(t, l, "k") }))
		store.impaired.Store(true)
		assert.True(t, blockedAfter(func() { decide(t, l, "k", 0) }))
		store.impaired.Store(false)
		assert.False(t, blockedAfter(func() { decide(t, l, "k", 0) }))
	})
}

func TestReadLiftsABlockThatWasOnlySeenHere(t *testing.T) {
	l, store := overtakenLimiter(core.Daily(100, nil))
	elsewhere := limiterIn(store, core.Daily(100, nil))
	require.NoError(t, elsewhere.Block(t.Context(), "k", time.Hour))
	require.True(t, decide(t, l, "k", 1).Blocked)
	require.NoError(t, elsewhere.Reset(t.Context(), "k"))
	unitsLeft(t, l, "k")
	store.fail(io.EOF)
	assert.True(t, decide(t, l, "k", 1).Allowed)
}

func TestBucketRefillsAtItsPartOfTheRateFromWhereTheStoreLeftIt(t *testing.T) {
	for _, limit := range []core.Limit{core.TokenBucket(120, time.Minute), core.LeakyBucket(120, time.Minute).WithBurst(120)} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := replicaOf(4, store, limit)
			decide(t, l, "k", 80)
			store.fail(errNotSent)
			require.Equal(t, 10, admittedOf(t, l, "k", 100))
			for i := range 60 { // The snapshot's units are back after 40 s.
				time.Sleep(2 * time.Second)
				require.Equal(t, 1, admittedOf(t, l, "k", 100), "%v, after %d s", limit, 2*i+2)
			}
		})
	}
}

func TestLeakyBucketsQueueGoesOnInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := replicaOf(2, store, core.LeakyBucket(2, time.Second).WithBurst(20))
		decide(t, l, "k", 6)
		store.fail(errNotSent)
		a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{MaxDelay: 2900 * time.Millisecond})
		require.NoError(t, err)
		assert.Equal(t, 100*time.Millisecond, a.RetryAfter)
		assert.Equal(t, 3*time.Second, decide(t, l, "k", 1).Delay)
		assert.Equal(t, 4*time.Second, decide(t, l, "k", 1).Delay)
	})
}

func TestFallbackGivesTheWaitThatTheStoreWould(t *testing.T) {
	underEveryKind(t, 100, time.Hour, func(t *testing.T, limit core.Limit) {
		for name, answer := range map[string]func(*testing.T, *core.Limiter){
			"the admission that used it up": func(*testing.T, *core.Limiter) {},
			"a refusal":                     func(t *testing.T, l *core.Limiter) { decide(t, l, "k", 1) },
			"a read":                        func(t *testing.T, l *core.Limiter) { unitsLeft(t, l, "k") },
		} {
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := replicaOf(3, store, limit)
				decide(t, l, "k", 40)
				time.Sleep(6 * time.Minute)
				decide(t, l, "k", unitsLeft(t, l, "k"))
				answer(t, l)
				store.fail(errNotSent)
				time.Sleep(time.Second)
				want := decide(t, limiterIn(store.memory, limit), "k", 1)
				want.Degraded = true
				assert.Equal(t, want, decide(t, l, "k", 1), name)
				_, err := l.Wait(contextFor(t, 10*time.Second), "k")
				assert.ErrorContains(t, err, "would outlast the deadline", name)
				time.Sleep(want.RetryAfter)
				assert.True(t, decide(t, l, "k", 1).Allowed, name)
			})
		}
	})
}

func TestSlidingWindowPromisesNoWaitForACostThatTheStoreWasNotAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.SlidingWindow(100, time.Hour))
		for _, cost := range []int64{10, 40, 50} {
			decide(t, l, "k", cost)
			time.Sleep(10 * time.Minute)
		}
		require.Equal(t, 40*time.Minute, decide(t, l, "k", 20).RetryAfter)
		store.fail(errNotSent)
		assert.Equal(t, 40*time.Minute, decide(t, l, "k", 20).RetryAfter)
		assert.Equal(t, time.Second, decide(t, l, "k", 5).RetryAfter, "the store would say 30 minutes, but has not")
	})
}

func TestLastAdmissionOfAPartPromisesNoLongWait(t *testing.T) {
	underEveryKind(t, 90, time.Hour, func(t *testing.T, limit core.Limit) {
		l, store := failingOver(core.FailLocal, 3, limit)
		store.fail(io.EOF)
		a, err := l.Admit(t.Context(), "k", 30, core.AdmitOptions{Ticket: true})
		require.NoError(t, err)
		assert.True(t, a.Allowed && a.Remaining == 0 && a.Limit == 90, "%+v", a)
		assert.LessOrEqual(t, a.NextAfter, time.Second)
		assert.EqualValues(t, 90, a.Ticket.Usage()[0].Limit)
	})
}

// A full or read-only Redis is such a store. What is admitted meanwhile lapses, and never reaches it.
func TestStoreThatAnswersOnlyReadsRenewsNoPart(t *testing.T) {
	underEveryKind(t, 600, time.Minute, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			store := readOnlyStore{newDistantStore(0)}
			l, admitted := limiterIn(store, limit), 0
			for range 20 {
				admitted += admittedOf(t, l, "k", 700)
				time.Sleep(1500 * time.Millisecond)
				unitsLeft(t, l, "k")
			}
			assert.LessOrEqual(t, admitted, 600+300)
		})
	})
}

type readOnlyStore struct{ core.Store }

func (readOnlyStore) Take(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, errNotSent
}

func (readOnlyStore) Adjust(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, errNotSent
}

func TestFallbackCountsOtherReplicasPermitsUntilTheirLeasesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		here, there := replicaOf(2, store, core.InFlight(10)), replicaOf(2, store, core.InFlight(10))
		var running []*core.Ticket
		run := func(l *core.Limiter, tries int) (admitted int) {
			for range tries {
				ticket, err := l.Reserve(t.Context(), "k", 1)
				require.NoError(t, err)
				if running = append(running, ticket); ticket.Decision().Allowed {
					admitted++
				}
			}
			return admitted
		}
		require.Equal(t, 10, run(there, 8)+run(here, 2))
		store.fail(errNotSent)
		assert.Zero(t, run(here, 10)+run(there, 10))
		running[9].Release()
		assert.Equal(t, 1, run(here, 10), "its own permit is free again")
		idleFor(15 * time.Second)
		assert.Equal(t, 3, run(here, 10))
		assert.Zero(t, run(there, 10))
		store.heal()
		for _, ticket := range running {
			ticket.Release()
		}
	})
}

func TestPermitThatIsReleasedWhileAnAnswerIsOnItsWayIsNotTakenForAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.InFlight(1))
		store.by = ticketFor(t, l, 1).Release
		require.False(t, hasRoom(t, l))
		store.fail(io.EOF)
		assert.True(t, hasRoom(t, l))
	})
}

func TestWaitInAnOutageGivesUpForAReportedBlockButNotForAShadow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.TokenBucket(1, 2*time.Second), core.Monthly(1, nil).Shadow())
		decide(t, l, "k", 1)
		require.NoError(t, l.Member("ada").Block(t.Context(), "k", time.Hour))
		store.fail(errNotSent)
		waited, err := timedWait(contextFor(t, time.Minute), l.Member("ada"), 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, waited)
		waited, err = timedWait(contextFor(t, time.Minute), l, 1)
		assert.NoError(t, err)
		assert.Equal(t, 2*time.Second, waited)
	})
}

func TestBlocksWaitIsNotTakenForASlidingWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.SlidingWindow(1, time.Minute))
		decide(t, l, "k", 1)
		require.NoError(t, l.Member("ada").Block(t.Context(), "k", time.Hour))
		require.True(t, decide(t, l.Member("ada"), "k", 1).Blocked)
		store.fail(errNotSent)
		assert.False(t, decide(t, l.Member("bob"), "k", 1).Allowed)
		time.Sleep(time.Minute)
		assert.True(t, decide(t, l.Member("bob"), "k", 1).Allowed)
	})
}

func TestAnswerUnderWayDuringAResetBringsNothingBack(t *testing.T) {
	forEveryAnswer(t, func(t *testing.T, ask func(*core.Limiter)) {
		for _, member := range []string{"", "ada"} {
			l, store := overtakenLimiter(core.Daily(5, nil).PerMember())
			l = l.Member(member)
			decide(t, l, "k", 5)
			require.NoError(t, l.Block(t.Context(), "k", time.Hour))
			store.by = func() { require.NoError(t, l.Reset(t.Context(), "k")) }
			ask(l)
			store.fail(io.EOF)
			time.Sleep(time.Minute) // A Block that returns after the Reset still holds on this replica.
			assert.Equal(t, 5, admittedOf(t, l, "k", 10), "member %q", member)
		}
	})
}

func TestNewestAnswerWinsThoughItSaysThatNothingIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Monthly(100, nil))
		ticket := ticketFor(t, l, 100)
		store.by = func() {
			time.Sleep(time.Millisecond)
			require.NoError(t, ticket.Settle(t.Context(), 0))
		}
		decide(t, l, "k", 1)
		store.fail(errNotSent)
		assert.Equal(t, 100, admittedOf(t, l, "k", 200))
	})
}

func TestPermitWhoseAnswerWasOvertakenIsNotTakenForAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.InFlight(1))
		store.by = func() {
			time.Sleep(time.Millisecond)
			require.False(t, hasRoom(t, l))
		}
		ticketFor(t, l, 1).Release()
		store.fail(io.EOF)
		assert.True(t, hasRoom(t, l))
	})
}
