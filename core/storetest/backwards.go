package storetest

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

func backwardsRules() []rule {
	return slices.Concat(
		forEach("time that runs backwards earns nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, 2*second))
			b.at(10 * second)
			b.passes(l, 1, 1)
			b.at(9 * second)
			b.passes(l, 1, 0)
			for _, at := range []time.Duration{10 * second, 9 * second, 10 * second, 11*second - us} {
				b.at(at)
				b.admits(l, 0, 1)
			}
			b.at(-hour)
			b.refused(l, 2, hour+12*second)
		}),
		forBuckets("a clock that swings refills nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, second).WithBurst(2))
			for i, want := range []int{1, 1, 0, 0, 0} {
				b.at(time.Duration(10-i%2) * second)
				b.admits(l, want, 1)
			}
		}),
		[]rule{
			{"a clock's gap is part of a wait, but not of a delay", timeline(leakyBucket(2, 2*second), []row{
				{at: 10 * second, cost: 1, left: 1, reset: second},
				{at: 4 * second, cost: 1, delay: second, left: 0, reset: 8 * second},
				{at: 4 * second, cost: 1, retry: 7 * second, reset: 8 * second},
			})},
			{"a sliding unit spent in the past comes back with the latest", timeline(core.SlidingWindow(2, minute), []row{
				{at: hour, cost: 1, left: 1, reset: minute},
				{at: 0, cost: 1, left: 0, reset: hour + minute},
				{at: hour, cost: 1, retry: minute, reset: minute},
			})},
			{"yesterday does not begin again", timeline(core.Daily(2, nil), []row{
				{at: hour, cost: 1, left: 1, reset: 23 * hour},
				{at: -hour, cost: 1, left: 0, reset: 25 * hour},
				{at: hour, cost: 1, retry: 23 * hour, reset: 23 * hour},
			})},
		},
	)
}
