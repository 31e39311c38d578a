package storetest

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func concurrencyRules() []rule {
	return slices.Concat(
		forEach("64 goroutines are admitted exactly the limit", func(b *bench, limit algorithm) {
			l := b.limiter(limit(100, hour), core.Daily(1000, nil))
			require.EqualValues(b, 100, together(64, 5, func() bool {
				d, err := l.Allow(b.Context(), b.key)
				return assert.NoError(b, err) && d.Allowed
			}))
			b.left(l, 0, 900)
		}),
		forEach("parallel guesses are counted before they are settled", func(b *bench, limit algorithm) {
			l := b.limiter(limit(5, 15*minute))
			require.EqualValues(b, 5, together(50, 1, func() bool {
				ticket, err := l.Reserve(b.Context(), b.key, 1)
				return assert.NoError(b, err) && assert.NoError(b, ticket.Settle(b.Context(), 1)) && ticket.Decision().Allowed
			}))
		}),
		[]rule{
			{"parallel settling loses nothing", func(b *bench) {
				l := b.limiter(core.FixedWindow(1000, minute), core.SlidingWindow(1000, hour), core.TokenBucket(1000, day))
				together(64, 2, func() bool {
					ticket, err := l.Reserve(b.Context(), b.key, 3)
					return assert.NoError(b, err) &&
						assert.NoError(b, ticket.Settle(b.Context(), 5)) && assert.NoError(b, ticket.Settle(b.Context(), 2))
				})
				b.left(l, 744, 744, 744)
			}},
			{"parallel requests each get their own turn in a leaky queue", func(b *bench) {
				l := b.limiter(leakyBucket(1, second).WithBurst(64))
				var taken sync.Map
				require.EqualValues(b, 64, together(64, 1, func() bool {
					d, err := l.Allow(b.Context(), b.key)
					_, shared := taken.LoadOrStore(d.Delay, true)
					return assert.NoError(b, err) && d.Allowed && !shared
				}))
			}},
		},
	)
}

// together starts goroutines at once, and counts their tries that succeed.
func together(goroutines, tries int, try func() bool) int64 {
	var succeeded atomic.Int64
	var wg sync.WaitGroup
	start := make(chan struct{})
	for range goroutines {
		wg.Go(func() {
			<-start
			for range tries {
				if try() {
					succeeded.Add(1)
				}
			}
		})
	}
	close(start)
	wg.Wait()
	return succeeded.Load()
}
