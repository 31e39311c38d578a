package storetest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func slidingRules() []rule {
	return []rule{
		{"a sliding window has no spike", timeline(core.SlidingWindow(10, hour), []row{
			{at: 0, cost: 1, left: 9, reset: hour},
			{at: 59 * minute, cost: 9, left: 0, reset: hour},
			{at: 61 * minute, cost: 1, left: 0, reset: hour},
			{at: 61 * minute, cost: 1, retry: 58 * minute, reset: hour},
		})},
		{"a sliding window waits for as many units as the cost needs", timeline(core.SlidingWindow(6, minute), []row{
			{at: 0, cost: 1, left: 5, reset: minute},
			{at: 10 * second, cost: 2, left: 3, reset: minute},
			{at: 20 * second, cost: 3, left: 0, reset: minute},
			{at: 30 * second, cost: 1, retry: 30 * second, reset: 50 * second},
			{at: 30 * second, cost: 3, retry: 40 * second, reset: 50 * second},
			{at: 30 * second, cost: 4, retry: 50 * second, reset: 50 * second},
			{at: 70*second - us, cost: 3, retry: us, left: 1, reset: 10*second + us},
			{at: 70 * second, cost: 3, left: 0, reset: minute},
		})},
		{"a sliding window's units come back one by one", func(b *bench) {
			l := b.limiter(core.SlidingWindow(5, 10*second))
			for s := range 30 {
				b.at(time.Duration(s) * second)
				require.Equal(b, s%10 < 5, b.ask(l, 1).Allowed, "%s: Allowed", b.when())
			}
			b.refused(l, 3, 3*second)
		}},
		{"a sliding window's units are at most a sixtieth late", func(b *bench) {
			l := b.limiter(core.SlidingWindow(600, minute))
			for i := range 600 {
				b.at(time.Duration(i) * 100 * ms)
				b.admits(l, 1, 1)
			}
			b.at(minute - us)
			b.admits(l, 0, 1)
			b.at(minute + second)
			d := b.ask(l, 0)
			require.True(b, d.Allowed, "the first unit must be back")
			require.LessOrEqual(b, d.Remaining, int64(11), "only 11 were spent a minute ago or more")
			require.Equal(b, 58*second+900*ms, d.ResetAfter)
		}},
		{"a sliding window never admits more than n in any span", func(b *bench) {
			const n, gap = 100, 7001 * us
			l := b.limiter(core.SlidingWindow(n, second))
			var admitted []time.Duration
			for at := time.Duration(0); at < 4*second; at += gap {
				if b.at(at); b.ask(l, 1).Allowed {
					admitted = append(admitted, at)
				}
			}
			require.Len(b, admitted, 4*n)
			for i, at := range admitted[n:] {
				require.GreaterOrEqual(b, at-admitted[i], second, "request %d came too soon", n+i+1)
				require.LessOrEqual(b, at-admitted[i], second+second/60+gap, "request %d came too late", n+i+1)
			}
		}},
	}
}
