package storetest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func shadowRules() []rule {
	return slices.Concat(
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
		forEach("shadow limits alone admit everything, at once", func(b *bench, limit algorithm) {
			l := b.limiter(limit(2, minute).Shadow())
			for _, shadowed := range []string{"", "", "1m-shadow", "1m-shadow"} {
				require.Equal(b, core.Decision{Allowed: true, Shadowed: shadowed}, b.ask(l, 1))
			}
			b.at(minute)
			b.left(l, 2)
		}),
		forEach("a shadow limit is charged whatever another one says", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, minute).Shadow(), limit(9, hour).Shadow())
			b.admits(l, 4, 4)
			b.left(l, 0, 5)
		}),
		forEach("a shadow limit keeps its count once it is enforced", func(b *bench, limit algorithm) {
			trial := limit(3, hour).Named("trial")
			b.admits(b.limiter(trial.Shadow()), 2, 2)
			b.passes(b.limiter(trial), 1, 0)
		}),
	)
}
