package storetest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func usageRules() []rule {
	return slices.Concat(
		forEach("Usage reads and Reset forgets, each the receiver's limits", func(b *bench, limit algorithm) {
			both, one := b.limiter(limit(2, hour), limit(9, day).Shadow()), b.limiter(limit(2, hour))
			b.passes(both, 2, 0)
			for range 2 {
				usage, err := both.Usage(b.Context(), b.key)
				require.NoError(b, err)
				require.Equal(b, core.Usage{Name: "1h", Limit: 2, Used: 2, ResetAfter: hour}, usage[0])
				require.True(b, usage[1].Shadow)
			}
			require.NoError(b, one.Reset(b.Context(), "another key"))
			b.left(both, 0, 7)
			require.NoError(b, one.Reset(b.Context(), b.key))
			b.left(both, 2, 7)
		}),
		forEach("Usage of a new key is everything, and starts nothing", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, minute), core.Monthly(7, nil))
			usage, err := l.Usage(b.Context(), b.key)
			require.NoError(b, err)
			require.Equal(b, []core.Usage{{Name: "1m", Limit: 1, Remaining: 1}, {Name: "month", Limit: 7, Remaining: 7}}, usage)
			b.at(30 * second)
			b.passes(l, 1, 0)
			b.refused(l, 1, minute)
		}),
		forEach("Reset forgets debt too, but no other limiter's counters", func(b *bench, limit algorithm) {
			l, other := b.limiter(limit(1, minute), core.Daily(5, nil)), b.named("other", limit(1, minute))
			b.passes(other, 1, 0)
			ticket := b.reserve(l, 1)
			b.settle(ticket, 1000)
			b.at(10 * second)
			require.NoError(b, l.Reset(b.Context(), b.key))
			b.settle(ticket, 0)
			b.left(l, 1, 5)
			b.passes(l, 1, 0)
			b.refused(l, 1, minute)
			b.refused(other, 1, 50*second)
		}),
	)
}
