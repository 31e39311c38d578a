package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func algorithmRules() []rule {
	return slices.Concat(windowRules(), bucketRules(),
		forEach("a new key passes, and again after idling", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, minute))
			for _, at := range []time.Duration{0, minute, 3 * minute, 4000 * day} {
				b.at(at)
				b.passes(l, 1, 0)
				b.refused(l, 1, minute)
			}
		}),
		forEach("a period can be under a second", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, 500*ms))
			b.admits(l, 2, 3)
			b.at(second)
			b.passes(l, 1, 1)
		}),
		forEach("idling earns no more than the capacity", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1_000_000, second))
			b.passes(l, 1, 999_999)
			b.at(12 * hour)
			b.passes(l, 1, 999_999)
		}),
		forEach("the largest limit is exact", func(b *bench, limit algorithm) {
			const n = 1_000_000_000_000
			l := b.limiter(limit(n, 366*day))
			b.passes(l, n-1, 1)
			b.passes(l, 1, 0)
			b.at(366*day - us)
			b.refused(l, n, us)
			b.at(366 * day)
			b.passes(l, n, 0)
		}),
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
	)
}

func windowRules() []rule {
	aroundTheEdge := func(b *bench, l *core.Limiter, after int) {
		b.admits(l, 1, 1)
		b.at(59 * minute)
		b.admits(l, 9, 9)
		b.at(61 * minute)
		b.admits(l, after, 10)
	}
	return []rule{
		{"a fixed window has its spike", func(b *bench) { aroundTheEdge(b, b.limiter(core.FixedWindow(10, hour)), 10) }},
		{"a sliding window has none", func(b *bench) { aroundTheEdge(b, b.limiter(core.SlidingWindow(10, hour)), 1) }},
		{"a fixed window opens with its first request and is half-open", func(b *bench) {
			l := b.limiter(core.FixedWindow(1, minute))
			b.passes(l, 0, 1)
			b.at(7 * second)
			b.passes(l, 1, 0)
			b.at(27 * second)
			b.refused(l, 1, 40*second)
			b.at(67*second - us)
			b.refused(l, 1, us)
			b.at(67 * second)
			b.passes(l, 1, 0)
		}},
		{"a sliding window's units come back one by one", func(b *bench) {
			l := b.limiter(core.SlidingWindow(5, 10*second))
			for s := range 30 {
				b.at(time.Duration(s) * second)
				require.Equal(b, s%10 < 5, b.ask(l, 1).Allowed, b.when())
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
			require.True(b, d.Allowed)
			require.LessOrEqual(b, d.Remaining, int64(11))
			require.Equal(b, 58*second+900*ms, d.ResetAfter)
		}},
	}
}

func bucketRules() []rule {
	spaced := func(b *bench, l *core.Limiter, gap time.Duration, pass int) {
		for i := range 20 {
			b.at(time.Duration(i) * gap)
			require.Equal(b, i < pass, b.ask(l, 1).Allowed, b.when())
		}
	}
	return []rule{
		{"a token bucket keeps up with its rate", func(b *bench) { spaced(b, b.limiter(core.TokenBucket(10, second)), 100*ms, 20) }},
		{"a token bucket refills continuously", func(b *bench) { spaced(b, b.limiter(core.TokenBucket(10, second)), 10*ms, 11) }},
		{"a leaky bucket admits the same", func(b *bench) { spaced(b, b.limiter(leakyBucket(10, second)), 10*ms, 11) }},
		{"a token bucket admits exactly its burst, at once", func(b *bench) {
			l := b.limiter(core.TokenBucket(1, second).WithBurst(6))
			b.admits(l, 5, 5)
			require.Zero(b, b.passes(l, 1, 0).Delay)
			require.Equal(b, 6*second, b.refused(l, 1, second).ResetAfter)
			b.at(30 * second)
			b.admits(l, 6, 10)
		}},
		{"a bucket does not drift", func(b *bench) {
			l := b.limiter(core.TokenBucket(3, second).WithBurst(10))
			b.passes(l, 10, 0)
			for s := range time.Duration(20) {
				b.refused(l, 1, 333_334*us)
				b.at((s+1)*second - us)
				b.admits(l, 2, 3)
				b.at((s + 1) * second)
				b.admits(l, 1, 2)
			}
		}},
		{"a leaky bucket paces", func(b *bench) {
			l := b.limiter(leakyBucket(6, hour))
			for i := range int64(6) {
				require.Equal(b, time.Duration(i)*10*minute, b.passes(l, 1, 5-i).Delay)
			}
			require.Zero(b, b.refused(l, 1, 10*minute).Delay)
		}},
	}
}
