package storetest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// starts takes a permit, which is released when the case ends at the latest.
func (b *bench) starts(l *core.Limiter, cost int64) *core.Ticket {
	b.Helper()
	ticket := b.reserve(l, cost)
	b.Cleanup(ticket.Release)
	require.True(b, ticket.Decision().Allowed, "%s a request must start: %+v", b.when(), ticket.Decision())
	return ticket
}

func (b *bench) findsFull(l *core.Limiter, name string) {
	b.Helper()
	d := b.reserve(l, 1).Decision()
	require.Equal(b, core.Decision{RetryAfter: second, Name: name, Limit: d.Limit, ResetAfter: second}, d, b.when())
}

// These rules ask of a store only what those for sliding windows and refunds do.
func inFlightRules() []rule {
	return []rule{
		{"a permit is held until it is released, once", func(b *bench) {
			l := b.limiter(core.InFlight(2))
			first := b.starts(l, 1)
			assert.Equal(b, core.Decision{Allowed: true, Name: "inflight", Limit: 2, Remaining: 1, ResetAfter: second}, first.Decision())
			b.starts(l, 1)
			b.findsFull(l, "inflight")
			b.reserve(l, 1).Release()
			b.left(l, 0)
			first.Release()
			first.Release()
			assert.Equal(b, []core.Usage{{Name: "inflight", Limit: 2, Remaining: 1, Used: 1, ResetAfter: second}}, b.usage(l))
		}},
		{"a request takes one permit whatever its cost, and only Release frees it", func(b *bench) {
			l := b.limiter(core.InFlight(2), core.FixedWindow(100, hour))
			costly, free := b.starts(l, 50), b.starts(l, 0)
			b.left(l, 0, 50)
			b.settle(free, 0)
			b.settle(costly, 0)
			b.left(l, 0, 100)
			b.settle(costly, 30)
			costly.Release()
			b.left(l, 1, 70)
			b.settle(costly, 10)
			b.left(l, 1, 90)
		}},
		{"permits and rates are all or nothing, and an admission describes the rate", func(b *bench) {
			l := b.limiter(core.InFlight(1), core.FixedWindow(2, hour), core.FixedWindow(9, minute))
			first := b.starts(l, 1)
			assert.Equal(b, core.Decision{Allowed: true, Name: "1h", Limit: 2, Remaining: 1, ResetAfter: hour}, first.Decision())
			b.findsFull(l, "inflight")
			b.left(l, 0, 1, 8)
			first.Release()
			second := b.starts(l, 1)
			assert.Equal(b, hour, b.reserve(l, 1).Decision().RetryAfter, "a rate's longer wait binds")
			second.Release()
			assert.False(b, b.reserve(l, 1).Decision().Allowed)
			b.left(l, 1, 0, 7)
		}},
		{"plans share their permits", func(b *bench) {
			small, large := b.limiter(core.InFlight(1)), b.limiter(core.InFlight(3))
			first, second := b.starts(small, 1), b.starts(large, 1)
			first.Release()
			b.findsFull(small, "inflight")
			second.Release()
			b.starts(small, 1)
		}},
		{"a shadow limit counts only the requests that it would have let run", func(b *bench) {
			l := b.limiter(core.InFlight(1).Shadow())
			first, second := b.starts(l, 1), b.starts(l, 1)
			assert.Equal(b, core.Decision{Allowed: true, Shadowed: "inflight-shadow"}, second.Decision())
			second.Release()
			b.left(l, 0)
			first.Release()
			b.left(l, 1)
		}},
		{"Reset frees every permit, and a release after it frees no later request's", func(b *bench) {
			l := b.limiter(core.InFlight(1))
			forgotten := b.starts(l, 1)
			require.NoError(b, l.Reset(b.Context(), b.key))
			b.at(second)
			b.starts(l, 1)
			forgotten.Release()
			b.findsFull(l, "inflight")
		}},
		{"a permit that is not renewed lapses however busy its key is, and is then not freed again", func(b *bench) {
			l := b.limiter(core.InFlight(2))
			stale := b.starts(l, 1)
			for at := second; at < 15*second; at += second {
				b.at(at)
				b.starts(l, 1).Release()
			}
			b.left(l, 1)
			b.at(15 * second)
			b.left(l, 2)
			b.starts(l, 1)
			stale.Release()
			b.left(l, 1)
		}},
		{"16 goroutines never have more than the limit running, and leave nothing held", func(b *bench) {
			l := b.limiter(core.InFlight(3), core.FixedWindow(1000, hour))
			var running, started atomic.Int64
			var wg sync.WaitGroup
			for range 16 {
				wg.Go(func() {
					for range 10 {
						ticket, err := l.Reserve(context.Background(), b.key, 2)
						if !assert.NoError(b, err) || !ticket.Decision().Allowed {
							continue
						}
						started.Add(1)
						assert.LessOrEqual(b, running.Add(1), int64(3))
						wg.Go(func() { assert.NoError(b, ticket.Settle(context.Background(), 1)) })
						_, _ = l.Usage(context.Background(), b.key) // This takes a while.
						running.Add(-1)
						ticket.Release()
					}
				})
			}
			wg.Wait()
			b.left(l, 3, 1000-started.Load())
		}},
	}
}

func inFlightMemberRules() []rule {
	return []rule{
		{"a request has a permit of its member's and one of its key's", func(b *bench) {
			l := b.limiter(core.InFlight(2), core.InFlight(1).PerMember())
			ada := b.starts(l.Member("ada"), 1)
			b.findsFull(l.Member("ada"), "inflight-member")
			b.starts(l.Member("bob"), 1)
			b.findsFull(l.Member("cy"), "inflight")
			ada.Release()
			b.left(l.Member("ada"), 1, 1)
			b.left(l.Member("bob"), 1, 0)
		}},
		{"a block's wait stays exact under InFlight", func(b *bench) {
			l := b.limiter(core.InFlight(1))
			require.NoError(b, l.Block(b.Context(), b.key, 200*ms))
			assert.Equal(b, core.Decision{RetryAfter: 200 * ms, Name: "inflight", Limit: 1, ResetAfter: 200 * ms, Blocked: true}, b.reserve(l, 1).Decision())
			b.left(l, 1)
		}},
	}
}
