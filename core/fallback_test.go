package core_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

// replicaOf returns a limiter that is one of several.
func replicaOf(replicas int, store core.Store, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Name: "test", Store: store, Replicas: replicas, Limits: limits})
}

func TestOutageRenewsNoLimit(t *testing.T) {
	underEveryKind(t, 1000, time.Hour, func(t *testing.T, limit core.Limit) {
		for _, c := range []struct{ used, replicas, left, fresh int }{
			{1000, 1, 0, 1000}, {900, 2, 50, 500}, {900, 3, 34, 334}, {999, 4, 1, 250}, {1, 4, 250, 250},
		} {
			for _, limit := range []core.Limit{limit, limit.PerMember()} {
				synctest.Test(t, func(t *testing.T) {
					store := newDistantStore(0)
					l := replicaOf(c.replicas, store, limit).Member("ada")
					decide(t, l, "k", int64(c.used))
					store.fail(io.EOF)
					assert.Equal(t, c.left, admittedOf(t, l, "k", 1001), "%v: %+v", limit, c)
					assert.Equal(t, c.fresh, admittedOf(t, l, "no snapshot", 1001), "%v: %+v", limit, c)
				})
			}
		}
	})
}

func TestFallbackEndsWithTheStoresWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := replicaOf(2, store, core.FixedWindow(1000, time.Hour))
		decide(t, l, "k", 900)
		time.Sleep(20 * time.Minute)
		store.fail(io.EOF)

		want := core.Decision{Degraded: true, Name: "1h", Limit: 1000, Remaining: 50, RetryAfter: time.Second, ResetAfter: time.Second}
		assert.Equal(t, want, decide(t, l, "k", 51), "a cost above the replica's part is no debt here")
		require.NoError(t, ticketFor(t, l, 0).Settle(t.Context(), 20))
		assert.True(t, decide(t, l, "k", 30).Allowed)
		want.Remaining = 0
		assert.Equal(t, want, decide(t, l, "k", 0))

		time.Sleep(40*time.Minute - time.Microsecond)
		assert.False(t, decide(t, l, "k", 1).Allowed)
		time.Sleep(time.Microsecond)
		assert.Equal(t, 500, admittedOf(t, l, "k", 1000))
	})
}

// owing takes no write-back, so that what a replica has admitted stays in its own counters.
type owing struct{ distantStore }

func (s owing) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	if !step.Until.IsZero() {
		return core.Result{}, errNotSent
	}
	return s.distantStore.Adjust(ctx, step)
}

func TestWhatAReplicaAdmittedCountsAgainstOneWindowOnly(t *testing.T) {
	quota := core.FixedWindow(100, time.Hour)
	synctest.Test(t, func(t *testing.T) { // The store's window opened first, unknown to the replica.
		store := owing{newDistantStore(0)}
		l := replicaOf(1, store, quota)
		decide(t, limiterIn(store, quota), "k", 10)
		time.Sleep(50 * time.Minute)
		store.fail(errNotSent)
		decide(t, l, "k", 100)
		store.heal()
		unitsLeft(t, l, "k")
		time.Sleep(10 * time.Minute)
		store.fail(errNotSent)
		assert.Equal(t, 100, admittedOf(t, l, "k", 200))
	})
	synctest.Test(t, func(t *testing.T) { // The replica's own window opened first.
		store := owing{newDistantStore(0)}
		l := replicaOf(1, store, quota)
		store.fail(errNotSent)
		decide(t, l, "k", 70)
		store.heal()
		time.Sleep(50 * time.Minute)
		decide(t, l, "k", 20)
		store.fail(errNotSent)
		assert.Equal(t, time.Hour, decide(t, l, "k", 0).ResetAfter)
		time.Sleep(time.Hour - time.Microsecond)
		assert.EqualValues(t, 10, decide(t, l, "k", 0).Remaining)
		time.Sleep(time.Microsecond)
		assert.Equal(t, 100, admittedOf(t, l, "k", 200))
	})
}

func TestLocalRefundSurvivesAnAnswerThatCameFaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Daily(100, nil))
		store.by = func() { time.Sleep(50 * time.Millisecond) }
		decide(t, l, "k", 10)
		store.fail(io.EOF)
		ticket := ticketFor(t, l, 90)
		store.heal()
		unitsLeft(t, l, "k")
		require.NoError(t, ticket.Settle(t.Context(), 30))
		store.fail(io.EOF)
		assert.Equal(t, 60, admittedOf(t, l, "k", 200))
	})
}

func TestRefundToAnEarlierWindowIsNotRecorded(t *testing.T) {
	for _, isReset := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := replicaOf(1, store, core.FixedWindow(100, time.Hour))
			ticket := ticketFor(t, l, 100)
			if time.Sleep(time.Microsecond); isReset {
				require.NoError(t, l.Reset(t.Context(), "k"))
			} else {
				time.Sleep(time.Hour)
			}
			decide(t, l, "k", 100)
			require.NoError(t, ticket.Settle(t.Context(), 0))
			store.fail(io.EOF)
			assert.Zero(t, admittedOf(t, l, "k", 1))
		})
	}
}

func TestRefundIsNotRecordedInAWindowThatASettleOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := replicaOf(1, store, core.FixedWindow(100, time.Second))
		more, less := ticketFor(t, l, 10), ticketFor(t, l, 50)
		time.Sleep(time.Second)
		require.NoError(t, more.Settle(t.Context(), 70))
		require.NoError(t, less.Settle(t.Context(), 0))
		store.fail(io.EOF)
		assert.Equal(t, 40, admittedOf(t, l, "k", 100))
	})
}

// fallbackOp is one step in the life of a daily quota that two replicas use.
type fallbackOp struct {
	Verb string
	N    int64
}

// The model is the rule as docs/redis.md states it, in a few numbers.
func TestPropertyFallbackAdmitsAPartOfTheLastSnapshot(t *testing.T) {
	verbs := []string{
		"spend", "spend", "spend", "settle", "settle", "usage", "elsewhere", "reset elsewhere", "reset", "fail", "fail", "heal", "sleep", "replicas", "plan",
	}
	op := rapid.Custom(func(t *rapid.T) fallbackOp {
		return fallbackOp{rapid.SampledFrom(verbs).Draw(t, "verb"), rapid.Int64Range(1, 6).Draw(t, "n")}
	})
	degraded := 0
	seeded.Check(t, 300, func(rt *rapid.T) {
		ops := rapid.SliceOfN(op, 30, 120).Draw(rt, "ops")
		var got, want []string
		synctest.Test(t, func(t *testing.T) { got, want = playFallback(t, ops) })
		require.Equal(rt, want, got)
		degraded += len(got)
	})
	assert.Greater(t, degraded, 1000)
}

// playFallback returns each decision that was made in an outage and the store's count after each step, and what the model says of them.
func playFallback(t *testing.T, ops []fallbackOp) (got, want []string) {
	store, isDown := newDistantStore(0), false
	n, replicas := int64(36), int64(1)
	var inStore, snapshot, own, owed int64
	l, elsewhere := limiterIn(store, core.Daily(n, nil)), limiterIn(store.memory, core.Daily(10_000, nil))
	midnight := func() time.Duration { return time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)) }
	// spend reserves an estimate, and settles it at cost.
	spend := func(estimate, cost int64) {
		ticket, err := l.Reserve(t.Context(), "k", estimate)
		require.NoError(t, err)
		require.NoError(t, ticket.Settle(t.Context(), cost))
		if !isDown {
			if inStore+estimate <= n {
				inStore += cost
			}
			snapshot, own = inStore, 0
			return
		}
		left, wait := max((n-snapshot+replicas-1)/replicas-own, 0), min(time.Second, midnight())
		switch {
		case estimate <= left:
			left, own, owed, wait = left-estimate, own+cost, owed+cost, 0
		case snapshot+estimate > n:
			wait = midnight()
		}
		d := ticket.Decision()
		got, want = append(got, fmt.Sprint(d.Limit, d.Remaining, d.RetryAfter)), append(want, fmt.Sprint(n, left, wait))
	}
	for _, op := range ops {
		switch op.Verb {
		case "spend":
			spend(op.N, op.N)
		case "settle":
			spend(3, op.N-1)
		case "usage":
			if _, err := l.Usage(t.Context(), "k"); err == nil {
				snapshot, own = inStore, 0
			}
		case "elsewhere":
			decide(t, elsewhere, "k", 2*op.N)
			inStore += 2 * op.N
		case "reset elsewhere":
			require.NoError(t, elsewhere.Reset(t.Context(), "k"))
			inStore = 0
		case "reset":
			require.Equal(t, isDown, l.Reset(t.Context(), "k") != nil)
			if snapshot, own, owed = 0, 0, 0; !isDown {
				inStore = 0
			}
		case "fail":
			store.fail(errNotSent)
			isDown = true
		case "heal":
			store.heal()
			require.NoError(t, l.Flush(t.Context()))
			isDown, inStore, owed = false, inStore+owed, 0
		case "sleep":
			if owed == 0 { // With a debt, each hour would have thousands of tries to write it back.
				time.Sleep(midnight() - time.Minute)
			}
			sleep := time.Duration(op.N) * 15 * time.Second
			if sleep >= midnight() {
				inStore, snapshot, own, owed = 0, 0, 0, 0
			}
			time.Sleep(sleep)
		case "replicas":
			replicas = op.N
			l.SetReplicas(int(replicas))
		case "plan":
			var err error
			n = 30 + 7*op.N
			l, err = l.Plan(core.Daily(n, nil))
			require.NoError(t, err)
		}
		got, want = append(got, fmt.Sprint(10_000-unitsLeft(t, elsewhere, "k"))), append(want, fmt.Sprint(inStore))
	}
	return got, want
}

func TestSetReplicasReachesEveryPlanAndKeepsWhatWasAdmitted(t *testing.T) {
	underEveryKind(t, 12, time.Hour, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			l, store := failingOver(core.FailLocal, 6, limit)
			plan, err := l.Plan(limit)
			require.NoError(t, err)
			member := plan.Member("ada")
			store.fail(io.EOF)
			assert.Equal(t, 2, admittedOf(t, member, "k", 20))
			l.SetReplicas(2)
			assert.Equal(t, 4, admittedOf(t, member, "k", 20))
			member.SetReplicas(-1)
			assert.Equal(t, 6, admittedOf(t, l, "k", 20))
			plan.SetReplicas(4)
			assert.Zero(t, admittedOf(t, l, "k", 20))
			assert.Equal(t, 3, admittedOf(t, l, "other", 20))
		})
	})
}

func TestSetReplicasWhileRequestsRun(t *testing.T) {
	l, store := failingOver(core.FailLocal, 2, core.FixedWindow(100, time.Hour), core.InFlight(100))
	store.fail(io.EOF)
	admitted := make(chan bool, 400)
	var wg sync.WaitGroup
	for g := range 8 {
		wg.Go(func() {
			for i := range 50 {
				l.SetReplicas(2 + (g+i)%3)
				ticket, err := l.Reserve(t.Context(), "k", 1)
				if assert.NoError(t, err) && ticket.Decision().Allowed {
					admitted <- true
				}
				ticket.Release()
			}
		})
	}
	wg.Wait()
	l.SetReplicas(1)
	assert.LessOrEqual(t, len(admitted), 50)
	usage := ticketFor(t, l, 0).Usage()
	assert.EqualValues(t, len(admitted), usage[0].Used)
	assert.EqualValues(t, 1, usage[1].Used, "every other permit is free again")
}

func TestSettleIsRecordedAsTheStoreCountsIt(t *testing.T) {
	quota := core.Daily(100, nil)
	for name, c := range map[string]struct {
		meanwhile  func(*testing.T, core.Store)
		cost, left int64
	}{
		"more, in the next window": {func(*testing.T, core.Store) { time.Sleep(24 * time.Hour) }, 80, 59},
		"less, and then more, after a Reset elsewhere": {func(t *testing.T, store core.Store) {
			require.NoError(t, limiterIn(store, quota).Reset(t.Context(), "k"))
		}, 0, 90},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := replicaOf(1, store, quota)
			ticket := ticketFor(t, l, 50)
			c.meanwhile(t, store)
			later := ticketFor(t, l, 1)
			require.NoError(t, ticket.Settle(t.Context(), c.cost))
			require.NoError(t, later.Settle(t.Context(), 11))
			require.Equal(t, c.left, unitsLeft(t, limiterIn(store, quota), "k"), name)
			store.fail(io.EOF)
			assert.Equal(t, c.left, decide(t, l, "k", 0).Remaining, name)
		})
	}
}

func TestUnitsAdmittedAgainstAWindowStayCountedUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := owing{newDistantStore(0)}
		l := replicaOf(1, store, core.FixedWindow(100, time.Hour))
		store.fail(errNotSent)
		decide(t, l, "k", 1)
		store.heal()
		time.Sleep(50 * time.Minute)
		decide(t, l, "k", 1)
		store.fail(errNotSent)
		assert.Equal(t, 98, admittedOf(t, l, "k", 200))
		time.Sleep(time.Hour - time.Microsecond)
		assert.Zero(t, admittedOf(t, l, "k", 200))
	})
}

func TestLocalRefundReachesItsWindowThoughTheEndHasMoved(t *testing.T) {
	quota := core.FixedWindow(1000, time.Hour)
	synctest.Test(t, func(t *testing.T) {
		store := owing{newDistantStore(0)}
		l := replicaOf(1, store, quota)
		decide(t, limiterIn(store, quota), "k", 2)
		time.Sleep(time.Minute)
		store.fail(errNotSent)
		ticket, late := ticketFor(t, l, 900), ticketFor(t, l, 50)
		store.heal()
		unitsLeft(t, l, "k")
		require.NoError(t, ticket.Settle(t.Context(), 10))
		store.fail(errNotSent)
		assert.EqualValues(t, 1000-2-10-50, decide(t, l, "k", 0).Remaining)

		time.Sleep(59 * time.Minute)
		decide(t, l, "k", 100)
		require.NoError(t, late.Settle(t.Context(), 0))
		assert.EqualValues(t, 900, decide(t, l, "k", 0).Remaining, "but it reaches no later one")
	})
}

func TestClocksThatDifferGiveNoExtraRenewal(t *testing.T) {
	for _, ahead := range []time.Duration{-2 * time.Second, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			store := &faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return time.Now().Add(ahead) }})}
			l := replicaOf(1, store, core.Daily(10, nil))
			time.Sleep(24*time.Hour - 5*time.Second)
			decide(t, l, "k", 10)
			store.fail(io.EOF)
			admitted := 0
			for range 10 {
				admitted += admittedOf(t, l, "k", 20)
				time.Sleep(time.Second)
			}
			assert.Equal(t, 10, admitted, "the store's clock is %v ahead", ahead)
		})
	}
}

func TestFallbacksUseOfTheWindowBeforeIsNotCarriedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // This replica's clock is behind.
		store := &faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return time.Now().Add(20 * time.Second) }})}
		l := replicaOf(1, store, core.Daily(100, nil))
		store.fail(io.EOF)
		decide(t, l, "k", 80)
		store.heal()
		time.Sleep(24*time.Hour - 19*time.Second)
		decide(t, l, "k", 1)
		store.fail(io.EOF)
		assert.Equal(t, 99, admittedOf(t, l, "k", 200))
	})
	synctest.Test(t, func(t *testing.T) { // The next window's first answer comes faster than the last one's did.
		l, store := overtakenLimiter(core.FixedWindow(100, time.Second))
		store.by = func() { time.Sleep(50 * time.Millisecond) }
		decide(t, l, "k", 1)
		store.fail(io.EOF)
		decide(t, l, "k", 80)
		store.heal()
		time.Sleep(500 * time.Millisecond)
		unitsLeft(t, l, "k")
		store.fail(io.EOF)
		assert.EqualValues(t, 19, decide(t, l, "k", 0).Remaining, "the same window")

		store.heal()
		store.by = func() { time.Sleep(50 * time.Millisecond) }
		unitsLeft(t, l, "k")
		time.Sleep(410 * time.Millisecond)
		decide(t, l, "k", 1)
		store.fail(io.EOF)
		assert.Equal(t, 99, admittedOf(t, l, "k", 200))
	})
}

func TestFallbackFollowsAWindowThatASettleOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := owing{newDistantStore(0)}
		l := replicaOf(1, store, core.FixedWindow(100, time.Hour))
		ticket := ticketFor(t, l, 0)
		store.fail(errNotSent)
		decide(t, l, "k", 80)
		store.heal()
		time.Sleep(30 * time.Minute)
		require.NoError(t, ticket.Settle(t.Context(), 10))
		store.fail(errNotSent)
		time.Sleep(40 * time.Minute)
		assert.Equal(t, 10, admittedOf(t, l, "k", 200))
	})
}
