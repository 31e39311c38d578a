package storetest

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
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
		forEach("64 goroutines are admitted exactly the limit", func(b *bench, limit algorithm) {
			l := b.limiter(limit(100, hour), core.Daily(1000, nil))
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for range 64 {
				wg.Go(func() {
					for range 5 {
						if d, err := l.Allow(b.Context(), b.key); assert.NoError(b, err) && d.Allowed {
							admitted.Add(1)
						}
					}
				})
			}
			wg.Wait()
			require.EqualValues(b, 100, admitted.Load())
			b.left(l, 0, 900)
		}),
		forEach("Usage reads and Reset forgets, each the receiver's limits", func(b *bench, limit algorithm) {
			both, one := b.limiter(limit(2, hour), limit(9, day).Shadow()), b.limiter(limit(2, hour))
			b.passes(both, 2, 0)
			for range 2 {
				usage, err := both.Usage(b.Context(), b.key)
				require.NoError(b, err)
				require.Equal(b, core.Usage{Name: "1h", Limit: 2, ResetAfter: hour}, usage[0])
				require.True(b, usage[1].Shadow)
			}
			require.NoError(b, one.Reset(b.Context(), "another key"))
			b.left(both, 0, 7)
			require.NoError(b, one.Reset(b.Context(), b.key))
			b.left(both, 2, 7)
		}),
		forEach("a shadow limit counts as if enforced, and does nothing else", func(b *bench, limit algorithm) {
			l := b.limiter(core.FixedWindow(10, hour), limit(3, hour).Shadow())
			require.Equal(b, "1h-shadow", b.passes(l, 4, 6).Shadowed, "above its capacity")
			require.Empty(b, b.passes(l, 2, 4).Shadowed)
			require.Equal(b, core.Decision{
				Allowed: true, Name: "1h", Limit: 10, Remaining: 2, ResetAfter: hour, Shadowed: "1h-shadow",
			}, b.passes(l, 2, 2))
			b.passes(b.limiter(core.FixedWindow(10, hour)), 2, 0)
			b.refused(l, 1, hour)
			b.left(l, 0, 1)
		}),
		[]rule{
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
			{"limiter, name, algorithm, period and key each tell counters apart", func(b *bench) {
				one := core.FixedWindow(1, hour).Named("a")
				for _, l := range []*core.Limiter{
					b.limiter(one), b.named("other", one), b.named("tes", one.Named("ta")), b.limiter(one.Named("b")),
					b.limiter(core.FixedWindow(1, day).Named("a")), b.limiter(core.SlidingWindow(1, hour).Named("a")),
					b.limiter(core.TokenBucket(1, hour).Named("a")), b.limiter(leakyBucket(1, hour).Named("a")),
					b.limiter(core.Daily(1, nil).Named("a")), b.limiter(core.Monthly(1, nil).Named("a")),
				} {
					for _, b.key = range []string{"", "a", "A", "a ", "{}", "}x{", "a\x00", "\xff", strings.Repeat("k", 1<<16)} {
						b.admits(l, 1, 2)
					}
				}
			}},
		},
	)
}
