package storetest

import (
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func planRules() []rule {
	return append(
		forEach("a change of plan keeps what was used", func(b *bench, limit algorithm) {
			free := b.limiter(limit(5, hour))
			b.admits(free, 5, 6)
			pro, err := free.Plan(limit(100, hour))
			require.NoError(b, err)
			b.left(pro, 95)
			b.passes(pro, 1, 94)
			b.admits(free, 0, 1)
			b.admits(b.limiter(limit(5, hour)), 0, 1) // as after a reload
		}),
		rule{"a bucket refills at the rate of the plan that last asked", func(b *bench) {
			slow, fast := b.limiter(core.TokenBucket(1, second).WithBurst(100)), b.limiter(core.TokenBucket(10, second).WithBurst(100))
			b.passes(slow, 100, 0)
			b.left(fast, 0) // looking is not asking
			b.at(2 * second)
			b.refused(fast, 12, second)
			b.at(3 * second)
			b.left(slow, 12)
			b.passes(fast, 12, 0)
		}},
		rule{"a smaller plan caps a bucket's use", func(b *bench) {
			b.passes(b.limiter(core.TokenBucket(1_000_000, day)), 1_000_000, 0)
			free := b.limiter(core.TokenBucket(24, day))
			require.Equal(b, day, b.refused(free, 1, hour).ResetAfter)
			b.at(hour)
			b.passes(free, 1, 0)
		}},
		rule{"a window keeps its use through a smaller plan", func(b *bench) {
			pro := b.limiter(core.FixedWindow(100, hour))
			b.passes(pro, 60, 40)
			require.Zero(b, b.refused(b.limiter(core.FixedWindow(5, hour)), 1, hour).Remaining)
			b.left(pro, 40)
		}},
	)
}
