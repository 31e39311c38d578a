package main

import (
	"context"
	"math/big"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

// candidate is a limit to try.
type candidate struct {
	limit core.Limit
	core.Rule
}

func newCandidate(limit core.Limit) candidate {
	return candidate{limit, core.MustNew(core.Config{Limits: []core.Limit{limit}}).Rules()[0]}
}

func (c candidate) isBucket() bool { return c.Kind == core.KindToken || c.Kind == core.KindLeaky }

// enforced is c, even if that is a shadow limit, which cannot have a ban.
func (c candidate) enforced() core.Limit {
	if c.Shadow {
		return c.withCapacity(c.Capacity)
	}
	return c.limit
}

// withCapacity is c, enforced and without a ban, with another burst or, for a window, another n.
func (c candidate) withCapacity(n int64) core.Limit {
	switch c.Kind {
	case core.KindToken:
		return core.TokenBucket(c.N, c.Period).WithBurst(n)
	case core.KindLeaky:
		return core.LeakyBucket(c.N, c.Period).WithBurst(n)
	case core.KindFixed:
		return core.FixedWindow(n, c.Period)
	case core.KindSliding:
		return core.SlidingWindow(n, c.Period)
	case core.KindDaily:
		return core.Daily(n, c.Location)
	default:
		return core.Monthly(n, c.Location)
	}
}

// replay puts every request to a real limiter on the log's clock.
func (t *traffic) replay(limit core.Limit, see func(request, *core.Decision)) {
	var now atomic.Int64
	limiter := core.MustNew(core.Config{
		Name: "replay", Limits: []core.Limit{limit},
		// Room for every client's counter and ban, so that none is ever evicted and forgiven.
		Store: core.NewMemoryStore(core.MemoryConfig{
			MaxKeys: 2*len(t.clients) + 2,
			Now:     func() time.Time { return time.UnixMicro(now.Load()) },
		}),
	})
	var d core.Decision
	for _, r := range t.requests {
		now.Store(r.unixMicro())
		d, _ = limiter.Allow(context.Background(), t.clients[r.client]) // a cost of 1 in memory cannot fail
		see(r, &d)
	}
}

// needs returns, for each client, the smallest capacity under which c would
// never refuse it: the most that it uses when nothing is refused.
func (t *traffic) needs(c candidate) []int64 {
	ample := int64(len(t.requests)) + 1
	if c.isBucket() { // which must refill within 10 years
		most := new(big.Int).Mul(big.NewInt(c.N), big.NewInt(int64(3650*24*time.Hour)))
		if most.Div(most, big.NewInt(int64(c.Period))); most.IsInt64() {
			ample = min(ample, most.Int64())
		}
	}
	needs := make([]int64, len(t.clients))
	t.replay(c.withCapacity(ample), func(r request, d *core.Decision) {
		needs[r.client] = max(needs[r.client], d.Limit-d.Remaining)
	})
	return needs
}

// peaks returns, for each client, its most requests in any span of that length.
func (t *traffic) peaks(span time.Duration) []int64 {
	peaks, inSpan, oldest := make([]int64, len(t.clients)), make([]int64, len(t.clients)), 0
	for _, r := range t.requests {
		for ; t.requests[oldest].unixMicro() <= r.unixMicro()-span.Microseconds(); oldest++ {
			inSpan[t.requests[oldest].client]--
		}
		inSpan[r.client]++
		peaks[r.client] = max(peaks[r.client], inSpan[r.client])
	}
	return peaks
}
