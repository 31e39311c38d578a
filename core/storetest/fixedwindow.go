package storetest

import "github.com/sluice/sluice/core"

func fixedRules() []rule {
	return []rule{
		{"a fixed window opens with its first request and is half-open", timeline(core.FixedWindow(3, minute), []row{
			{at: 0, cost: 0, left: 3},
			{at: 7 * second, cost: 1, left: 2, reset: minute},
			{at: 17 * second, cost: 2, left: 0, reset: 50 * second},
			{at: 27 * second, cost: 1, retry: 40 * second, reset: 40 * second},
			{at: 67*second - us, cost: 1, retry: us, reset: us},
			{at: 67 * second, cost: 1, left: 2, reset: minute},
			{at: 150 * second, cost: 1, left: 2, reset: minute},
		})},
		{"a fixed window has a spike at its edge", timeline(core.FixedWindow(10, hour), []row{
			{at: 0, cost: 1, left: 9, reset: hour},
			{at: 59 * minute, cost: 9, left: 0, reset: minute},
			{at: 61 * minute, cost: 10, left: 0, reset: hour},
		})},
		{"a refused request opens no window", func(b *bench) {
			b.passes(b.limiter(core.FixedWindow(1, second)), 1, 0)
			l := b.limiter(core.FixedWindow(1, second), core.FixedWindow(1, minute))
			b.refused(l, 1, second)
			b.at(10 * second)
			b.passes(l, 1, 0)
			b.refused(l, 1, minute)
		}},
	}
}
