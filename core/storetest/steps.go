package storetest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// stepRules are the parts of the contract that only a direct call shows.
func stepRules() []rule {
	take := func(b *bench, limit core.Limit, cost int64, maxDelay time.Duration) core.Outcome {
		b.Helper()
		result, err := b.store.Take(b.Context(), core.Step{
			Limiter: "test", Key: b.key, MaxDelay: maxDelay,
			Charges: []core.Charge{{Rule: b.limiter(limit).Rules()[0], Cost: cost}},
		})
		require.NoError(b, err)
		require.Equal(b, b.clock.Now().UnixMicro(), result.Now.UnixMicro(), "Result.Now is the store's clock")
		require.Len(b, result.Outcomes, 1)
		return result.Outcomes[0]
	}
	return append(
		forEach("a cost above the capacity needs an unused counter", func(b *bench, limit algorithm) {
			require.EqualValues(b, 7, take(b, limit(5, hour), 7, day).Charged)
			o := take(b, limit(5, hour), 7, day)
			require.Zero(b, o.Charged)
			require.Equal(b, o.ResetAfter, o.Wait)
		}),
		rule{"a delay above MaxDelay is no room, except in a shadow", func(b *bench) {
			limit := leakyBucket(10, 10*second)
			b.at(123_456 * us)
			take(b, limit, 3, 0)
			o := take(b, limit, 1, 3*second-1)
			require.Equal(b, core.Outcome{Wait: us, Delay: 3 * second, Remaining: 7, ResetAfter: 3 * second, Mark: o.Mark}, o)
			require.EqualValues(b, 1, take(b, limit, 1, 3*second).Charged)
			require.EqualValues(b, 1, take(b, limit.Named("10s").Shadow(), 1, 0).Charged)
		}},
	)
}
