package replay

import (
	"context"
	"math/big"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

// Candidate is a limit to try.
type Candidate struct {
	Limit core.Limit
	core.Rule
}

// NewCandidate needs a valid limit.
func NewCandidate(limit core.Limit) Candidate {
	return Candidate{limit, core.MustNew(core.Config{Limits: []core.Limit{limit}}).Rules()[0]}
}

// IsBucket reports whether the limit has a burst.
func (c Candidate) IsBucket() bool { return c.Kind == core.KindToken || c.Kind == core.KindLeaky }

// Enforced is c, even if that is a shadow limit, which cannot have a ban.
func (c Candidate) Enforced() core.Limit {
	if c.Shadow {
		return c.WithCapacity(c.Capacity)
	}
	return c.Limit
}

// WithCapacity is c, enforced and without a ban, with another burst or, for a window, another n.
func (c Candidate) WithCapacity(n int64) core.Limit {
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
		return core.Daily(n, c.Location).From(c.From)
	case core.KindWeekly:
		return core.Weekly(n, c.Location).From(c.From)
	default:
		return core.Monthly(n, c.Location).From(c.From)
	}
}

// Replay puts every request to a real limiter on the log's clock.
func (t *Traffic) Replay(limit core.Limit, see func(Request, *core.Decision)) {
	var now atomic.Int64
	limiter := core.MustNew(core.Config{
		Name: "replay", Limits: []core.Limit{limit},
		Store: core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2, Now: func() time.Time { return time.UnixMicro(now.Load()) }}),
	})
	// Every client takes its turn as the one key. In memory, none of these calls can fail.
	ctx, d := context.Background(), core.Decision{}
	for _, requests := range t.eachClient {
		for _, r := range requests {
			now.Store(r.UnixMicro())
			d, _ = limiter.Allow(ctx, "client")
			see(r, &d)
		}
		_ = limiter.Reset(ctx, "client")
	}
}

// Needs returns, for each client, the smallest capacity under which c would
// never refuse it: the most that it uses when nothing is refused.
func (t *Traffic) Needs(c Candidate) []int64 {
	ample := int64(len(t.Requests)) + 1
	if c.IsBucket() { // which must refill within 10 years
		most := new(big.Int).Mul(big.NewInt(c.N), big.NewInt(int64(3650*24*time.Hour)))
		if most.Div(most, big.NewInt(int64(c.Period))); most.IsInt64() {
			ample = min(ample, most.Int64())
		}
	}
	needs := make([]int64, len(t.Clients))
	t.Replay(c.WithCapacity(ample), func(r Request, d *core.Decision) {
		needs[r.Client] = max(needs[r.Client], d.Limit-d.Remaining)
	})
	return needs
}

// Peaks returns, for each client, its most requests in any span of that length.
func (t *Traffic) Peaks(span time.Duration) []int64 {
	peaks := make([]int64, len(t.Clients))
	for id, requests := range t.eachClient {
		oldest := 0
		for i, r := range requests {
			for requests[oldest].UnixMicro() <= r.UnixMicro()-span.Microseconds() {
				oldest++
			}
			peaks[id] = max(peaks[id], int64(i-oldest+1))
		}
	}
	return peaks
}
