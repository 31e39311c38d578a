package storetest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func planRules() []rule {
	return slices.Concat(
		forEach("a change of plan keeps what was used", func(b *bench, limit algorithm) {
			free := b.limiter(limit(5, hour))
			b.admits(free, 5, 6)
			b.admits(b.limiter(limit(5, hour)), 0, 1) // as after a reload
			pro, err := free.Plan(limit(100, hour))
			require.NoError(b, err)
			b.left(pro, 95)
			b.passes(pro, 1, 94)
			b.admits(free, 0, 1)
		}),
		forWindows("a window keeps its use through a smaller plan", func(b *bench, limit algorithm) {
			pro := b.limiter(limit(100, hour))
			b.passes(pro, 60, 40)
			require.Zero(b, b.refused(b.limiter(limit(5, hour)), 1, hour).Remaining)
			b.left(pro, 40)
		}),
		forBuckets("a refusal moves a bucket to a faster rate, and an admission to any", func(b *bench, limit algorithm) {
			slow, fast := b.limiter(limit(1, second).WithBurst(100)), b.limiter(limit(10, second).WithBurst(100))
			b.passes(slow, 100, 0)
			b.left(fast, 0) // looking is not asking
			b.at(2 * second)
			b.refused(fast, 12, second)
			b.at(3 * second)
			b.left(slow, 12)
			b.passes(slow, 0, 12)
			b.at(4 * second)
			b.left(fast, 13)
		}),
		forBuckets("a request that another limit refuses moves a bucket to a faster rate too", func(b *bench, limit algorithm) {
			b.passes(b.limiter(limit(1, second).WithBurst(100), core.FixedWindow(100, hour)), 100, 0)
			fast := b.limiter(limit(10, second).WithBurst(100), core.FixedWindow(100, hour))
			b.refused(fast, 1, hour)
			b.at(second)
			b.left(fast, 10, 0)
		}),
		forBuckets("settling leaves a bucket on its plan", func(b *bench, limit algorithm) {
			ticket := b.reserve(b.limiter(limit(1, second).WithBurst(10)), 10)
			fast := b.limiter(limit(10, second).WithBurst(100))
			b.passes(fast, 0, 90)
			b.settle(ticket, 50)
			b.at(second)
			b.left(fast, 60)
		}),
		forBuckets("a request that another limit refuses does not slow a bucket", func(b *bench, limit algorithm) {
			b.passes(b.limiter(limit(10, second).WithBurst(100), core.FixedWindow(50, hour)), 50, 0)
			slow := b.limiter(limit(1, second).WithBurst(100), core.FixedWindow(50, hour))
			b.refused(slow, 1, hour)
			b.at(second)
			b.left(slow, 60, 0)
		}),
		forEach("two plans in turn admit no more than the larger", func(b *bench, limit algorithm) {
			plans, admitted := []*core.Limiter{b.limiter(limit(100, hour)), b.limiter(limit(50, hour))}, 0
			for i := range 400 {
				if b.ask(plans[i%2], 1).Allowed {
					admitted++
				}
			}
			require.Equal(b, 100, admitted)
		}),
		forBuckets("use above a smaller plan drains at the old rate", func(b *bench, limit algorithm) {
			b.passes(b.limiter(limit(1000, minute)), 1000, 0)
			small := b.limiter(limit(10, minute))
			require.Equal(b, minute, b.refused(small, 1, 59_460*ms).ResetAfter)
			b.at(59_460*ms - us)
			b.refused(small, 1, us)
			b.at(59_460 * ms)
			require.Equal(b, minute, b.passes(small, 1, 0).ResetAfter, "it is on the new rate now")
			b.refused(small, 1, 6*second)
		}),
		forBuckets("no change of plan forgives debt", func(b *bench, limit algorithm) {
			for _, move := range []struct{ n, burst, drainsAt int64 }{{2, 5, 2}, {1, 20, 2}, {2, 20, 2}, {4, 10, 4}, {4, 5, 4}} {
				l := b.limiter(limit(2, second).WithBurst(10))
				require.NoError(b, l.Reset(b.Context(), b.key))
				b.settle(b.reserve(l, 1), 100)
				d := b.ask(b.limiter(limit(move.n, second).WithBurst(move.burst)), 1)
				require.EqualValues(b, 100*int64(second)/move.drainsAt, d.ResetAfter, "%+v", move)
			}
		}),
		forBuckets("a change of plan keeps a fraction of a unit", func(b *bench, limit algorithm) {
			b.passes(b.limiter(limit(1, second)), 1, 0)
			b.at(300 * ms)
			b.refused(b.limiter(limit(7, second).WithBurst(1)), 1, 100*ms)
		}),
		[]rule{{"a queue that is too long for a slower plan drains at the old rate", func(b *bench) {
			b.passes(b.limiter(leakyBucket(10, second)), 10, 0)
			step := b.step(leakyBucket(1, second).WithBurst(20), 1)
			step.MaxDelay = 2500 * ms
			require.Equal(b, 750*ms, b.call(b.store.Take, step).Wait)
			b.at(750 * ms)
			o := b.call(b.store.Take, step)
			require.Zero(b, o.Wait)
			require.Equal(b, 2500*ms, o.Delay)
		}}, {"a quota keeps its use and its end through a change of plan", func(b *bench) {
			b.passes(b.limiter(core.Daily(5, nil), core.Monthly(50, nil)), 5, 0)
			b.at(20 * hour)
			pro := b.limiter(core.Daily(100, nil), core.Monthly(1000, nil))
			require.Equal(b, 4*hour, b.passes(pro, 1, 94).ResetAfter)
			b.left(pro, 94, 994)
		}}},
	)
}
