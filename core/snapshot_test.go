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

func TestAnswerUnderWayDuringAResetBringsNothingBack(t *testing.T) {
	forEveryAnswer(t, func(t *testing.T, ask func(*core.Limiter)) {
		for _, member := range []string{"", "ada"} {
			l, store := overtakenLimiter(core.Daily(5, nil).PerMember())
			l = l.Member(member)
			decide(t, l, "k", 5)
			require.NoError(t, l.Block(t.Context(), "k", time.Hour))
			store.by = func() {
				require.NoError(t, l.Reset(t.Context(), "k"))
				decide(t, l, "k", 1)
			}
			ask(l)
			store.fail(io.EOF)
			assert.Equal(t, 4, admittedOf(t, l, "k", 10), "member %q", member)
		}
	})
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

func TestOlderAnswerErasesNoBlock(t *testing.T) {
	forEveryAnswer(t, func(t *testing.T, ask func(*core.Limiter)) {
		for _, member := range []string{"", "ada"} {
			l, store := overtakenLimiter(core.TokenBucket(5, time.Second))
			l = l.Member(member)
			store.by = func() { require.NoError(t, l.Block(t.Context(), "k", 90*time.Second)) }
			ask(l)
			store.fail(io.EOF)
			assert.Equal(t, 90*time.Second, decide(t, l, "k", 1).RetryAfter, "member %q", member)
		}
	})
}

func TestAnswersThatOverlapLeaveTheStricterQuota(t *testing.T) {
	quota := core.FixedWindow(100, time.Hour)
	type meanwhile func(*testing.T, *core.Limiter)
	for name, c := range map[string]struct {
		by   meanwhile
		left int
	}{
		"a later decision": {func(t *testing.T, l *core.Limiter) { decide(t, l, "k", 30) }, 10},
		"a later Settle":   {func(t *testing.T, l *core.Limiter) { require.NoError(t, ticketFor(t, l, 0).Settle(t.Context(), 30)) }, 10},
		"the next window": {func(t *testing.T, l *core.Limiter) {
			time.Sleep(time.Millisecond)
			decide(t, l, "k", 30)
		}, 70},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, store := overtakenLimiter(quota)
			decide(t, l, "k", 50)
			time.Sleep(time.Hour - time.Millisecond)
			store.by = func() { c.by(t, l) }
			decide(t, l, "k", 10)
			store.fail(io.EOF)
			assert.Equal(t, c.left, admittedOf(t, l, "k", 200), name)
		})
	}
}

func TestAnswerThatOverlapsAnotherIsRecordedIfItIsStricter(t *testing.T) {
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

func TestSettleUnderWayDuringAResetIsNotRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Daily(100, nil))
		ticket := ticketFor(t, l, 1)
		store.by = func() { require.NoError(t, l.Reset(t.Context(), "k")) }
		require.NoError(t, ticket.Settle(t.Context(), 100))
		store.fail(io.EOF)
		assert.Equal(t, 100, admittedOf(t, l, "k", 200))
	})
}

func TestImpairedAnswerIsRecordedOnlyIfItIsStricter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Daily(100, nil))
		store.impaired.Store(true)
		decide(t, l, "k", 90)
		require.NoError(t, l.Block(t.Context(), "blocked", time.Hour))
		elsewhere := limiterIn(store, core.Daily(100, nil))
		for _, key := range []string{"k", "blocked"} {
			require.NoError(t, elsewhere.Reset(t.Context(), key))
			decide(t, l, key, 1)
		}
		store.fail(io.EOF)
		assert.Equal(t, 10, admittedOf(t, l, "k", 200))
		assert.True(t, decide(t, l, "blocked", 1).Blocked)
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

func TestHearingAllocatesNothingAndSkipsACachedAnswer(t *testing.T) {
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
		assert.Equal(t, time.Hour, decide(t, l.Member("ada"), "k", 1).RetryAfter)
		assert.Equal(t, 10, admittedOf(t, l.Member("bob"), "k", 200))
	})
}
