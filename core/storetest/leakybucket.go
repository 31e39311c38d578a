package storetest

import "github.com/sluice/sluice/core"

func leakyRules() []rule {
	return []rule{
		{"a leaky bucket admits what a token bucket would", spaced(leakyBucket(10, second), 10*ms, 11)},
		{"a leaky bucket paces", timeline(leakyBucket(6, hour), []row{
			{cost: 1, delay: 0, left: 5, reset: 10 * minute},
			{cost: 1, delay: 10 * minute, left: 4, reset: 20 * minute},
			{cost: 1, delay: 20 * minute, left: 3, reset: 30 * minute},
			{cost: 1, delay: 30 * minute, left: 2, reset: 40 * minute},
			{cost: 1, delay: 40 * minute, left: 1, reset: 50 * minute},
			{cost: 1, delay: 50 * minute, left: 0, reset: hour},
			{cost: 1, retry: 10 * minute, reset: hour},
			{at: 15 * minute, cost: 1, delay: 45 * minute, left: 0, reset: 55 * minute},
			{at: 70 * minute, cost: 1, delay: 0, left: 5, reset: 10 * minute},
		})},
		{"a request waits for the cost ahead of it, not its own", timeline(core.LeakyBucket(1, second), []row{
			{cost: 7, delay: 0, left: 3, reset: 7 * second},
			{cost: 0, delay: 7 * second, left: 3, reset: 7 * second},
			{cost: 3, delay: 7 * second, left: 0, reset: 10 * second},
		})},
		{"delays round up without adding up", timeline(leakyBucket(3, second).WithBurst(4), []row{
			{cost: 1, delay: 0, left: 3, reset: 333_334 * us},
			{cost: 1, delay: 333_334 * us, left: 2, reset: 666_667 * us},
			{cost: 1, delay: 666_667 * us, left: 1, reset: second},
			{cost: 1, delay: second, left: 0, reset: 1_333_334 * us},
		})},
	}
}
