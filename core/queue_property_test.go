package core_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// caller is one call of WaitReserve. Its times count from the start of the run.
type caller struct {
	Arrives, Leaves, Holds time.Duration
	Cost                   int64
	Replica                int
}

const gaveUp time.Duration = -1

// drawCallers returns them in order of arrival. Nobody leaves at an instant when another could be admitted.
func drawCallers(t *rapid.T, maxCost int64, replicas int) []caller {
	millis := func(label string, most int) time.Duration {
		return time.Duration(rapid.IntRange(0, most).Draw(t, label)) * time.Millisecond
	}
	callers, at := make([]caller, rapid.IntRange(1, 30).Draw(t, "callers")), time.Duration(0)
	for i := range callers {
		at += millis("pause", 300) + time.Microsecond
		callers[i] = caller{
			Arrives: at, Leaves: time.Hour, Holds: millis("holds", 900) + 100*time.Microsecond,
			Cost: rapid.Int64Range(0, maxCost).Draw(t, "cost"), Replica: rapid.IntRange(0, replicas-1).Draw(t, "replica"),
		}
		if rapid.Bool().Draw(t, "impatient") {
			callers[i].Leaves = at + millis("patience", 4000) + 50*time.Microsecond
		}
	}
	return callers
}

// runCallers returns when each caller went on, or gaveUp.
func runCallers(t *testing.T, callers []caller, limit core.Limit, distant bool) (went []time.Duration) {
	went = make([]time.Duration, len(callers))
	synctest.Test(t, func(t *testing.T) {
		var store core.Store
		if distant {
			store = newDistantStore(0)
		}
		start, replicas := time.Now(), []*core.Limiter{limiterIn(store, limit), limiterIn(store, limit)}
		crowd(len(callers), func(i int) {
			c := callers[i]
			ctx, leave := context.WithCancel(t.Context())
			defer time.AfterFunc(c.Leaves, leave).Stop()
			time.Sleep(c.Arrives)
			ticket, err := replicas[c.Replica].WaitReserve(ctx, "k", c.Cost)
			if went[i] = time.Since(start); err != nil {
				went[i] = gaveUp
			}
			time.Sleep(c.Holds)
			ticket.Release()
		})
	})
	return went
}

// inOrder is the plain model of a queue. Each caller asks once the one before it has gone, and goes on as
// soon as there is room for it. roomAt returns when that is, and admit is told of each that does go on.
func inOrder(callers []caller, roomAt func(c caller, from time.Duration) time.Duration, admit func(c caller, at time.Duration)) (went []time.Duration) {
	went = []time.Duration{}
	var free time.Duration
	for _, c := range callers {
		if at := roomAt(c, max(c.Arrives, free)); at < c.Leaves {
			admit(c, at)
			went, free = append(went, at), at
		} else {
			went, free = append(went, gaveUp), max(free, c.Leaves)
		}
	}
	return went
}

// Agreeing with the model means that waiters are admitted in order, that nobody waits while
// there is room for the head, and that the limit holds.
func TestPropertyQueueServesInOrderAsSoonAsThereIsRoom(t *testing.T) {
	limits := []core.Limit{core.FixedWindow(5, time.Second), core.SlidingWindow(5, 1200*time.Millisecond), core.TokenBucket(5, time.Second)}
	seeded.Check(t, 400, func(rt *rapid.T) {
		limit, callers := rapid.SampledFrom(limits).Draw(rt, "limit"), drawCallers(rt, 5, 1)
		start := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) // as a bubble does
		clock := testclock.New(start)
		model := limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}), limit)
		want := inOrder(callers, func(c caller, from time.Duration) time.Duration {
			if from >= c.Leaves {
				return from
			}
			clock.Set(start.Add(from))
			ticket, err := model.Reserve(t.Context(), "k", c.Cost)
			require.NoError(rt, err)
			require.NoError(rt, ticket.Settle(t.Context(), 0))
			return from + ticket.Decision().RetryAfter
		}, func(c caller, at time.Duration) {
			clock.Set(start.Add(at))
			require.True(rt, decide(t, model, "k", c.Cost).Allowed)
		})
		require.Equal(rt, want, runCallers(t, callers, limit, rapid.Bool().Draw(rt, "distant")))
	})
}

func TestPropertyPermitsGoInOrderAsSoonAsOneIsFree(t *testing.T) {
	seeded.Check(t, 200, func(rt *rapid.T) {
		freeAt, callers := make([]time.Duration, rapid.IntRange(1, 3).Draw(rt, "permits")), drawCallers(rt, 5, 1)
		want := inOrder(callers, func(_ caller, from time.Duration) time.Duration { return max(from, slices.Min(freeAt)) },
			func(c caller, at time.Duration) { freeAt[slices.Index(freeAt, slices.Min(freeAt))] = at + c.Holds })
		require.Equal(rt, want, runCallers(t, callers, core.InFlight(int64(len(freeAt))), rapid.Bool().Draw(rt, "distant")))
	})
}

// unitTakes is the pace of roomyBucket, which refuses nobody in these tests.
const unitTakes = 200 * time.Millisecond

func roomyBucket() core.Limit { return core.LeakyBucket(1, unitTakes).WithBurst(200) }

// withCost leaves out costs of 0, which keep the time that they were given.
func withCost(callers []caller) []caller {
	return slices.DeleteFunc(callers, func(c caller) bool { return c.Cost == 0 })
}

func TestPropertyLeakyBucketLeavesNoHoles(t *testing.T) {
	seeded.Check(t, 300, func(rt *rapid.T) {
		callers, drained := withCost(drawCallers(rt, rapid.Int64Range(1, 5).Draw(rt, "maxCost"), 1)), time.Duration(0)
		want := inOrder(callers, func(c caller, _ time.Duration) time.Duration { return max(c.Arrives, drained) },
			func(c caller, at time.Duration) { drained = at + time.Duration(c.Cost)*unitTakes })
		require.Equal(rt, want, runCallers(t, callers, roomyBucket(), rapid.Bool().Draw(rt, "distant")))
	})
}

func TestPropertyReplicasKeepOnePaceAndEachItsOrder(t *testing.T) {
	seeded.Check(t, 400, func(rt *rapid.T) {
		callers := withCost(drawCallers(rt, rapid.Int64Range(1, 5).Draw(rt, "maxCost"), 2))
		went := runCallers(t, callers, roomyBucket(), true)
		var served []int
		var ifNobodyLeft time.Duration
		last := make([]time.Duration, 2)
		for i, c := range callers {
			ifNobodyLeft = max(ifNobodyLeft, c.Arrives)
			if went[i] == gaveUp {
				require.Less(rt, c.Leaves, ifNobodyLeft, "caller %d was kept waiting", i)
			} else {
				require.LessOrEqual(rt, went[i], ifNobodyLeft, "caller %d was kept waiting", i)
				require.GreaterOrEqual(rt, went[i], last[c.Replica], "caller %d overtook another", i)
				served, last[c.Replica] = append(served, i), went[i]
			}
			ifNobodyLeft += time.Duration(c.Cost) * unitTakes
		}
		slices.SortFunc(served, func(a, b int) int { return cmp.Compare(went[a], went[b]) })
		for n := 1; n < len(served); n++ {
			before := served[n-1]
			require.GreaterOrEqual(rt, went[served[n]]-went[before], time.Duration(callers[before].Cost)*unitTakes, "after caller %d", before)
		}
	})
}
