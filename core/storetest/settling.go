package storetest

import (
	"context"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func settleRules() []rule {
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
		forWindows("a refund never reaches a later window", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, minute))
			ticket := b.reserve(l, 5)
			b.at(minute)
			b.passes(l, 4, 6)
			b.settle(ticket, 8) // 3 more, in this window
			b.left(l, 3)
			b.settle(ticket, 0) // those 3, but not the 5
			b.left(l, 6)
		}),
		forWindows("more is charged now, even after the window has ended", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, minute))
			ticket := b.reserve(l, 5)
			b.at(90 * second)
			b.settle(ticket, 15)
			b.refused(l, 1, minute)
		}),
		forEach("a counter that is refunded in full is gone", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, minute))
			b.settle(b.reserve(l, 1), 0)
			b.at(40 * second)
			b.passes(l, 1, 0)
			b.refused(l, 1, minute)
		}),
		forEach("an estimate of 0 can be settled", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, minute))
			b.settle(b.reserve(l, 0), 4)
			b.left(l, 6)
		}),
		forBuckets("a refund to a bucket that has refilled is lost", func(b *bench, limit algorithm) {
			l := b.limiter(limit(10, minute))
			ticket := b.reserve(l, 10)
			b.at(minute)
			b.settle(ticket, 0)
			b.admits(l, 10, 11)
		}),
		[]rule{
			{"a refund never reaches the next day", func(b *bench) {
				l := b.limiter(core.Daily(10, nil), core.Monthly(100, nil))
				b.at(day - us)
				ticket := b.reserve(l, 5)
				b.at(day)
				b.passes(l, 4, 6)
				b.settle(ticket, 0)
				b.left(l, 6, 96)
			}},
			{"a sliding refund takes out the ticket's own units", func(b *bench) {
				l := b.limiter(core.SlidingWindow(9, minute))
				b.passes(l, 2, 7)
				b.at(10 * second)
				ticket := b.reserve(l, 3)
				b.at(20 * second)
				b.passes(l, 4, 0)
				b.settle(ticket, 0)
				b.refused(l, 5, 40*second)
				b.refused(l, 6, minute)
			}},
			{"a late refund to a token bucket adds to no burst", func(b *bench) {
				l := b.limiter(core.TokenBucket(100, minute))
				ticket := b.reserve(l, 100)
				b.at(2 * minute)
				b.passes(l, 100, 0)
				b.settle(ticket, 0)
				b.left(l, 0)
			}},
			{"a token bucket gives back what has yet to refill, to the microsecond", func(b *bench) {
				l := b.limiter(core.TokenBucket(10, 10*second))
				ticket := b.reserve(l, 10)
				b.at(7500 * ms)
				b.passes(l, 7, 0)
				b.settle(ticket, 0)
				b.refused(l, 4, second)
			}},
			{"a token bucket's refund is whole while the bucket cannot have been full without it", func(b *bench) {
				l := b.limiter(core.TokenBucket(10, 10*second))
				b.passes(l, 6, 4)
				ticket := b.reserve(l, 4)
				b.at(6 * second)
				b.passes(l, 6, 0)
				b.settle(ticket, 0)
				b.left(l, 4)
			}},
			{"a token bucket's refund in parts is no more than in one", func(b *bench) {
				l := b.limiter(core.TokenBucket(10, 10*second))
				ticket := b.reserve(l, 10)
				b.settle(ticket, 5)
				b.at(4 * second)
				b.passes(l, 9, 0)
				b.settle(ticket, 0)
				b.left(l, 1)
			}},
			{"what a faster plan has refilled is not given back again", func(b *bench) {
				slow, fast := b.limiter(core.TokenBucket(10, 10*second)), b.limiter(core.TokenBucket(100, 10*second))
				ticket := b.reserve(slow, 10)
				b.passes(fast, 0, 90)
				b.at(700 * ms)
				b.passes(fast, 97, 0)
				b.settle(ticket, 0)
				b.left(fast, 3)
			}},
			{"a token bucket's surcharge has a time of its own to come back in", func(b *bench) {
				l := b.limiter(core.TokenBucket(10, 10*second))
				ticket := b.reserve(l, 4)
				b.at(hour)
				b.passes(l, 7, 3)
				b.settle(ticket, 7)
				b.settle(ticket, 0)
				b.left(l, 3)
			}},
			{"a leaky queue can be left from its end, one after another", func(b *bench) {
				l := b.limiter(leakyBucket(7, second))
				b.passes(l, 1, 6)
				first, last := b.reserve(l, 2), b.reserve(l, 3)
				b.at(ms)
				b.settle(last, 0)
				b.settle(first, 0)
				b.left(l, 6)
			}},
			{"a leaky surcharge joins the end of the queue, and only it comes back", func(b *bench) {
				l := b.limiter(leakyBucket(10, 10*second))
				ticket := b.reserve(l, 3)
				b.passes(l, 1, 6)
				b.settle(ticket, 5)
				b.left(l, 4)
				b.settle(ticket, 0)
				b.left(l, 6)
			}},
			{"a change of rate makes nobody the last in a leaky queue", func(b *bench) {
				first := b.reserve(b.limiter(core.LeakyBucket(1, second)), 1)
				fast := b.limiter(core.LeakyBucket(2, second))
				require.Equal(b, 500*ms, b.passes(fast, 1, 18).Delay) // the queue again ends at 1 s
				b.settle(first, 0)
				require.Equal(b, second, b.ask(fast, 1).Delay, "two requests must not share a time")
			}},
			{"the last in a leaky queue is told apart within a microsecond", func(b *bench) {
				l := b.limiter(leakyBucket(1e9, second))
				first := b.reserve(l, 1)
				b.passes(l, 1, 1e9-2)
				b.settle(first, 0)
				b.left(l, 1e9-2)
			}},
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
