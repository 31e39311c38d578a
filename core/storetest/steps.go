package storetest

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// stepRules are the parts of the contract that only a direct call shows.
func stepRules() []rule {
	return slices.Concat(
		forEach("a cost above the capacity needs an unused counter", func(b *bench, limit algorithm) {
			step := b.step(limit(5, hour), 7)
			o := b.call(b.store.Take, step)
			require.EqualValues(b, 7, o.Charged)
			require.Zero(b, o.Wait)
			require.EqualValues(b, 7, o.Used)
			o = b.call(b.store.Take, step)
			require.Zero(b, o.Charged)
			require.GreaterOrEqual(b, o.Wait, hour)
			require.Equal(b, o.ResetAfter, o.Wait)
		}),
		forEach("a counter with room has no Wait, and is not charged, when another refuses", func(b *bench, limit algorithm) {
			full := b.step(core.FixedWindow(1, minute), 1)
			b.call(b.store.Take, full)
			step := b.step(limit(5, hour), 2)
			step.Charges = append(step.Charges, full.Charges...)
			o := b.call(b.store.Take, step)
			require.Equal(b, core.Outcome{Mark: o.Mark}, o)
		}),
		forEach("Peek changes nothing, whatever the cost", func(b *bench, limit algorithm) {
			b.call(b.store.Take, b.step(limit(5, hour), 2))
			for range 2 {
				require.EqualValues(b, 2, b.call(b.store.Peek, b.step(limit(5, hour), 1)).Used)
			}
		}),
		forEach("a step is neither changed nor kept", func(b *bench, limit algorithm) {
			step := b.step(limit(5, hour), 2)
			b.call(b.store.Take, step)
			require.Equal(b, b.step(limit(5, hour), 2), step)
			clear(step.Charges)
			b.left(b.limiter(limit(5, hour)), 3)
		}),
		forEach("debt saturates at 10^15 units", func(b *bench, limit algorithm) {
			b.call(b.store.Take, b.step(limit(1e12, second), 3))
			step := b.step(limit(1e12, second), 1e15)
			require.Equal(b, int64(1e15-3), b.call(b.store.Adjust, step).Charged)
			require.Zero(b, b.call(b.store.Adjust, step).Charged)
		}),
		forBuckets("a bucket's debt saturates at 100 years, in whole units", func(b *bench, limit algorithm) {
			step := b.step(limit(1, day), 1e15)
			require.EqualValues(b, 36_600, b.call(b.store.Take, step).Charged)
			b.at(day - us)
			require.Zero(b, b.call(b.store.Adjust, step).Charged)
			b.at(day)
			require.EqualValues(b, 1, b.call(b.store.Adjust, step).Charged)
			b.refused(b.limiter(limit(1, day)), 1, 36_600*day)
		}),
		[]rule{
			{"a delay above MaxDelay is no room", func(b *bench) {
				b.at(123_456 * us)
				step := b.step(leakyBucket(10, 10*second), 3)
				step.MaxDelay = 0
				require.EqualValues(b, 3, b.call(b.store.Take, step).Charged)
				for maxDelay, wait := range map[time.Duration]time.Duration{0: 3 * second, second: 2 * second, 3*second - 1: us} {
					step.MaxDelay = maxDelay
					o := b.call(b.store.Take, step)
					want := core.Outcome{Wait: wait, Delay: 3 * second, Used: 3, ResetAfter: 3 * second, Mark: o.Mark}
					require.Equal(b, want, o, "MaxDelay %v", maxDelay)
				}
				step.MaxDelay = 3 * second
				require.EqualValues(b, 3, b.call(b.store.Take, step).Charged)
			}},
			{"Wait is for both room and MaxDelay, and spares the other limits", func(b *bench) {
				l := b.limiter(leakyBucket(10, 10*second), core.Daily(100, nil))
				b.passes(l, 8, 2)
				for cost, wait := range map[int64]time.Duration{1: 3 * second, 4: 3 * second, 9: 7 * second} {
					step := b.step(leakyBucket(10, 10*second), cost)
					step.Charges = append(step.Charges, core.Charge{Rule: l.Rules()[1], Cost: cost})
					step.MaxDelay = 5 * second
					require.Equal(b, wait, b.call(b.store.Take, step).Wait, "a cost of %d", cost)
				}
				b.left(l, 2, 92)
			}},
			{"a refund to a leaky bucket changes the mark only if it is taken", func(b *bench) {
				step := b.step(leakyBucket(10, 10*second), 3)
				first, last := b.call(b.store.Take, step).Mark, b.call(b.store.Take, step).Mark
				refund := func(units int64, mark core.Mark) core.Mark {
					step.Charges[0].Cost, step.Charges[0].Mark = -units, mark
					return b.call(b.store.Adjust, step).Mark
				}
				require.Equal(b, first, refund(1, first))
				rest := refund(1, last)
				require.NotEqual(b, last, rest)
				refund(4, rest) // One refund can reach into the charge before its own.
				b.left(b.limiter(leakyBucket(10, 10*second)), 9)
			}},
			{"MaxDelay binds neither a shadow nor a token bucket", func(b *bench) {
				for _, limit := range []core.Limit{leakyBucket(10, second).Shadow(), core.TokenBucket(10, second)} {
					step := b.step(limit, 3)
					step.MaxDelay = 0
					for range 2 {
						require.EqualValues(b, 3, b.call(b.store.Take, step).Charged, "%v", limit)
					}
				}
			}},
		},
	)
}

// step charges one limit, and accepts any delay.
func (b *bench) step(limit core.Limit, cost int64) core.Step {
	b.Helper()
	return core.Step{
		Limiter: "test", Key: b.key, MaxDelay: math.MaxInt64,
		Charges: []core.Charge{{Rule: b.limiter(limit).Rules()[0], Cost: cost}},
	}
}

// call checks what every Result must hold, and returns the first outcome.
func (b *bench) call(method func(context.Context, core.Step) (core.Result, error), step core.Step) core.Outcome {
	b.Helper()
	result, err := method(b.Context(), step)
	require.NoError(b, err)
	require.Equal(b, b.clock.Now().UnixMicro(), result.Now.UnixMicro(), "Result.Now is the store's clock")
	require.Equal(b, core.SourceHealthy, result.Source)
	require.Contains(b, []int{0, 1}, result.Replicas, "one process uses the store, or it does not count them")
	require.Len(b, result.Outcomes, len(step.Charges), "one outcome for each charge")
	return result.Outcomes[0]
}
