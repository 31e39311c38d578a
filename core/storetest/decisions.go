package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func decisionRules() []rule {
	return slices.Concat(
		forEach("a refusal spends nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(5, hour))
			b.passes(l, 3, 2)
			require.EqualValues(b, 2, b.refused(l, 5, b.ask(l, 0).ResetAfter).Remaining)
			for _, cost := range []int64{6, math.MaxInt64} {
				_, err := l.AllowN(b.Context(), b.key, cost)
				require.ErrorIs(b, err, core.ErrCostTooHigh)
			}
			b.passes(l, 2, 0)
		}),
		forEach("a cost of 0 spends nothing but needs a unit", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, hour))
			require.Zero(b, b.passes(l, 0, 1).ResetAfter)
			b.passes(l, 1, 0)
			b.refused(l, 0, hour)
		}),
		forEach("limits are all or nothing", func(b *bench, limit algorithm) {
			l := b.limiter(core.SlidingWindow(100, day), limit(5, second), core.TokenBucket(50, hour))
			b.admits(l, 5, 100)
			b.left(l, 95, 0, 45)
		}),
		[]rule{
			{"eight limits are decided together", func(b *bench) {
				l := b.limiter(
					core.FixedWindow(10, second), core.SlidingWindow(9, minute), core.TokenBucket(8, hour), leakyBucket(7, day),
					core.Daily(6, nil), core.Monthly(5, nil), core.FixedWindow(4, hour).PerRequest(), core.SlidingWindow(3, 2*hour),
				)
				b.passes(l, 2, 1)
				b.refused(l, 2, 2*hour)
				b.left(l, 8, 7, 6, 5, 4, 3, 3, 1)
			}},
			{"the longest wait binds, even with more units left", func(b *bench) {
				l := b.limiter(core.FixedWindow(3, second), core.FixedWindow(5, minute))
				b.passes(l, 3, 0)
				require.Equal(b, core.Decision{
					RetryAfter: minute, Name: "1m", Limit: 5, Remaining: 2, ResetAfter: minute,
				}, b.ask(l, 3))
			}},
			{"the binding limit has the longest wait, else the fewest units, else the longest reset", func(b *bench) {
				l := b.limiter(core.FixedWindow(2, second), core.FixedWindow(4, minute), core.FixedWindow(9, hour))
				require.Equal(b, "1s", b.passes(l, 2, 0).Name)
				require.Equal(b, "1s", b.refused(l, 1, second).Name)
				b.at(second)
				require.Equal(b, "1m", b.passes(l, 2, 0).Name)
				require.Equal(b, "1m", b.refused(l, 1, 59*second).Name)
			}},
			{"a leaky bucket's delay holds when another limit binds", func(b *bench) {
				l := b.limiter(leakyBucket(10, second), core.FixedWindow(2, hour))
				b.passes(l, 1, 1)
				require.Equal(b, 100*ms, b.passes(l, 1, 0).Delay)
			}},
		},
	)
}

func nextUnitRules() []rule {
	var rules []rule
	for name, c := range map[string]struct {
		limits []core.Limit
		want   time.Duration
	}{
		"fixed":     {[]core.Limit{core.FixedWindow(2, minute)}, 50 * second},
		"sliding":   {[]core.Limit{core.SlidingWindow(2, minute)}, 50 * second},
		"token":     {[]core.Limit{core.TokenBucket(2, minute)}, 20 * second},
		"all three": {[]core.Limit{core.TokenBucket(2, minute), core.FixedWindow(2, 40*second), core.FixedWindow(3, day)}, 30 * second},
	} {
		rules = append(rules, rule{"the request that takes the last unit is told when the next comes/" + name, func(b *bench) {
			l := b.limiter(c.limits...)
			for _, want := range []time.Duration{0, c.want} {
				a, err := l.Admit(b.Context(), b.key, 1, core.AdmitOptions{})
				require.NoError(b, err)
				require.Equal(b, want, a.NextAfter)
				b.at(10 * second)
			}
			b.refused(l, 1, c.want)
		}})
	}
	return rules
}
