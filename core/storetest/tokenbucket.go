package storetest

import "github.com/sluice/sluice/core"

func tokenRules() []rule {
	return []rule{
		{"a token bucket keeps up with its rate", spaced(core.TokenBucket(10, second), 100*ms, 20)},
		{"a token bucket refills continuously", spaced(core.TokenBucket(10, second), 10*ms, 11)},
		{"a token bucket starts full, and admits its burst at once", timeline(core.TokenBucket(1, second).WithBurst(6), []row{
			{at: 0, cost: 5, left: 1, reset: 5 * second},
			{at: 0, cost: 1, left: 0, reset: 6 * second},
			{at: 0, cost: 1, retry: second, reset: 6 * second},
			{at: 2500 * ms, cost: 3, retry: 500 * ms, left: 2, reset: 3500 * ms},
			{at: 2500 * ms, cost: 2, left: 0, reset: 5500 * ms},
			{at: 3 * second, cost: 1, left: 0, reset: 6 * second},
			{at: hour, cost: 6, left: 0, reset: 6 * second},
		})},
		{"a token bucket rounds waits up, and its count not at all", timeline(core.TokenBucket(3, second), []row{
			{at: 0, cost: 3, left: 0, reset: second},
			{at: 0, cost: 1, retry: 333_334 * us, reset: second},
			{at: 333_333 * us, cost: 1, retry: us, reset: 666_667 * us},
			{at: 333_334 * us, cost: 1, left: 0, reset: second},
			{at: second - us, cost: 2, retry: us, left: 1, reset: 333_335 * us},
			{at: second, cost: 2, left: 0, reset: second},
		})},
		{"a token bucket can refill many units in a microsecond", timeline(core.TokenBucket(1e12, ms), []row{
			{at: 0, cost: 1, left: 1e12 - 1, reset: us},
			{at: 0, cost: 1e12 - 1, left: 0, reset: ms},
			{at: us, cost: 1e9 + 1, retry: us, left: 1e9, reset: 999 * us},
			{at: us, cost: 1e9, left: 0, reset: ms},
		})},
		{"a token bucket can take ten years to refill", timeline(core.TokenBucket(1, 366*day).WithBurst(10), []row{
			{at: 0, cost: 10, left: 0, reset: 3660 * day},
			{at: 3660*day - us, cost: 10, retry: us, left: 9, reset: us},
			{at: 3660 * day, cost: 10, left: 0, reset: 3660 * day},
		})},
	}
}
