package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// writeBackRules are what a limiter needs in order to go on from the store's last
// answer in an outage, and to write back afterwards what it has admitted.
func writeBackRules() []rule {
	return slices.Concat(
		forEach("Adjust reports what Peek would afterwards", func(b *bench, limit algorithm) {
			var mark core.Mark
			for i, cost := range []int64{4, 8, -3} {
				b.at(time.Duration(i) * 2 * minute)
				step := b.step(limit(10, hour), cost)
				step.Charges[0].Mark = mark
				adjusted, peeked := b.call(b.store.Adjust, step), b.call(b.store.Peek, step)
				require.Equal(b, []int64{4, 12, 9}[i], adjusted.Used)
				require.Equal(b, peeked.Used, adjusted.Used)
				require.Equal(b, peeked.ResetAfter, adjusted.ResetAfter)
				mark = adjusted.Mark
			}
		}),
		forEach("from Until on, Adjust neither charges nor refunds", func(b *bench, limit algorithm) {
			charge := b.step(limit(10, day), 4)
			charge.Until = b.start.Add(second)
			b.call(b.store.Take, b.step(limit(10, day), 1))
			b.at(second - us)
			charged := b.call(b.store.Adjust, charge)
			require.EqualValues(b, 4, charged.Charged)
			b.at(second)
			void := b.call(b.store.Adjust, charge)
			require.Zero(b, void.Charged)
			require.EqualValues(b, 5, void.Used)
			charge.Charges[0].Cost, charge.Charges[0].Mark = -4, charged.Mark
			require.Equal(b, charged.Mark, b.call(b.store.Adjust, charge).Mark)
			b.left(b.limiter(limit(10, day)), 5)
			charge.Until = b.start.Add(second + us)
			b.call(b.store.Adjust, charge)
			b.left(b.limiter(limit(10, day)), 9)
		}),
		[]rule{
			{"a fixed window that Adjust opens ends by Until", func(b *bench) {
				step := b.step(core.FixedWindow(10, hour), 10)
				step.Until = b.start.Add(20 * minute)
				require.Equal(b, 20*minute, b.call(b.store.Adjust, step).ResetAfter)
				b.refused(b.limiter(core.FixedWindow(10, hour)), 1, 20*minute)
				b.at(20 * minute)
				step.Until = b.start.Add(day)
				b.call(b.store.Adjust, step)
				b.refused(b.limiter(core.FixedWindow(10, hour)), 1, hour)
			}},
			{"Until shortens no window that is open, and no other counter", func(b *bench) {
				b.passes(b.limiter(core.FixedWindow(10, day)), 1, 9)
				for _, limit := range []core.Limit{core.FixedWindow(10, day), core.Daily(10, nil), core.SlidingWindow(10, day), core.TokenBucket(10, day)} {
					step := b.step(limit, 10)
					step.Until = b.start.Add(minute)
					b.call(b.store.Adjust, step)
					require.Equal(b, day, b.call(b.store.Peek, step).ResetAfter, "%v", limit)
				}
			}},
			{"Adjust and Peek tell a sliding window's Wait for one unit", func(b *bench) {
				b.passes(b.limiter(core.SlidingWindow(10, hour)), 4, 6)
				b.at(10 * minute)
				step := b.step(core.SlidingWindow(10, hour), 6)
				require.Equal(b, 50*minute, b.call(b.store.Adjust, step).Wait)
				require.Equal(b, 50*minute, b.call(b.store.Peek, step).Wait)
			}},
		},
	)
}
