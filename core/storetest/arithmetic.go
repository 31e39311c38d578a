package storetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

func arithmeticRules() []rule {
	return slices.Concat(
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
		forBuckets("a bucket does not drift", func(b *bench, limit algorithm) {
			l := b.limiter(limit(3, second).WithBurst(10))
			b.passes(l, 10, 0)
			for s := range time.Duration(20) {
				b.refused(l, 1, 333_334*us)
				b.at((s+1)*second - us)
				b.admits(l, 2, 3)
				b.at((s + 1) * second)
				b.admits(l, 1, 2)
			}
		}),
		forEach("time is counted in whole microseconds", func(b *bench, limit algorithm) {
			b.start = time.UnixMicro(1_700_000_000_123_456)
			l := b.limiter(limit(1, ms+time.Nanosecond))
			b.at(999 * time.Nanosecond)
			require.Equal(b, ms+us, b.passes(l, 1, 0).ResetAfter, "the period rounds up")
			b.at(ms + 999*time.Nanosecond)
			b.refused(l, 1, us)
			b.at(ms + us)
			b.passes(l, 1, 0)
		}),
		forEach("a burst of one stays one after idling", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, second))
			b.passes(l, 1, 0)
			b.at(30 * second)
			b.admits(l, 1, 10)
		}),
		forBuckets("a bucket is kept until it is full, however long that takes", func(b *bench, limit algorithm) {
			l := b.limiter(limit(1, hour).WithBurst(3))
			b.passes(l, 3, 0)
			b.at(10 * minute)
			b.refused(l, 1, 50*minute)
			b.at(3*hour - us)
			b.refused(l, 3, us)
		}),
	)
}
