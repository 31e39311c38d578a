package storetest

import (
	"context"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func settleRules() []rule {
	neverToALaterWindow := func(limit algorithm) func(*bench) {
		return func(b *bench) {
			l := b.limiter(limit(10, minute))
			ticket := b.reserve(l, 5)
			b.at(minute)
			b.passes(l, 4, 6)
			b.settle(ticket, 8) // 3 more, in this window
			b.left(l, 3)
			b.settle(ticket, 0) // those 3, but not the 5
			b.left(l, 6)
		}
	}
	return slices.Concat(
		forEach("Settle replaces the cost, and repeating it does nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, hour))
			b.passes(l, 1, 9)
			ticket := b.reserve(l, 5)
			for _, cost := range []int64{5, 2, 2, 7, 7, 1, 0, 0, 3} {
				b.settle(ticket, cost)
				b.left(l, 9-cost)
			}
		}),
		forEach("Settle works after its context ends, but not on a refusal", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, hour))
			admitted, refused := b.reserve(l, 8), b.reserve(l, 8)
			b.settle(refused, 0)
			b.settle(refused, 9)
			b.left(l, 2)
			ctx, cancel := context.WithCancel(b.Context())
			cancel()
			require.NoError(b, admitted.Settle(ctx, 1))
			b.left(l, 9)
		}),
		forEach("a refund never goes above the capacity", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, minute))
			ticket := b.reserve(l, 10)
			b.at(30 * second)
			b.settle(ticket, 0)
			b.admits(l, 10, 11)
		}),
		forEach("debt saturates, and undoing it frees nobody else's units", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, hour))
			b.passes(l, 3, 7)
			ticket := b.reserve(l, 1)
			b.settle(ticket, math.MaxInt64)
			d := b.ask(l, 1)
			require.GreaterOrEqual(b, d.RetryAfter, hour)
			require.Zero(b, d.Remaining)
			b.settle(ticket, 1)
			b.left(l, 6)
		}),
		forEach("only Settle(0) gives back a per-request unit", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, minute).PerRequest(), core.FixedWindow(1000, minute))
			ticket := b.reserve(l, 500)
			b.settle(ticket, 1)
			b.left(l, 1, 999)
			b.settle(ticket, 0)
			b.left(l, 2, 1000)
			ticket = b.reserve(l, 0)
			b.left(l, 1, 1000)
			b.settle(ticket, 0)
			b.left(l, 2, 1000)
		}),
		[]rule{
			{"a refund never reaches a later fixed window", neverToALaterWindow(core.FixedWindow)},
			{"a refund never reaches later sliding units", neverToALaterWindow(core.SlidingWindow)},
			{"a window's debt ends with it, and a bucket's is refilled", func(b *bench) {
				l := b.limiter(core.FixedWindow(10, minute), core.SlidingWindow(10, 2*minute), core.TokenBucket(10, 3*minute))
				b.settle(b.reserve(l, 1), 25)
				b.left(l, 0, 0, 0)
				b.at(2 * minute)
				b.left(l, 10, 10, 0)
				b.refused(l, 5, 4*minute)
			}},
			{"only the last in a leaky queue gets a refund", func(b *bench) {
				l := b.limiter(leakyBucket(10, 10*second))
				first, last := b.reserve(l, 3), b.reserve(l, 3)
				b.settle(first, 0)
				b.left(l, 4)
				b.settle(last, 1)
				require.Equal(b, 4*second, b.passes(l, 1, 5).Delay)
			}},
			{"a shadow limit is settled only where it would have admitted", func(b *bench) {
				l := b.limiter(core.FixedWindow(5, hour).Shadow())
				fits, over := b.reserve(l, 4), b.reserve(l, 4)
				b.settle(over, 0)
				b.left(l, 1)
				b.settle(fits, 2)
				b.settle(over, 9)
				b.left(l, 3)
			}},
		},
	)
}
