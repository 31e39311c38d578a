package core

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// Usage is where a key stands with one limit. Under [InFlight], its units are places.
type Usage struct {
	Name       string
	Limit      int64         // the capacity
	Remaining  int64         // whole units left, never negative, whether or not there is a block
	Used       int64         // units in use; above Limit, the rest is debt
	ResetAfter time.Duration // until all of it is back
	BlockedFor time.Duration // until the key and member are no longer blocked; the same for every limit
	Shadow     bool
}

// Usage returns where key stands with each of the receiver's limits, in order.
// It spends nothing. If the store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Usage(ctx context.Context, key string) ([]Usage, error) {
	asked := l.family.asking()
	result, err := run(ctx, l.family.store.Peek, l.step(key))
	if err != nil {
		return nil, blame(ctx, err)
	}
	a := answer{outcomes: make([]memory.Outcome, len(l.plan.rules))}
	a.read(&result)
	l.hear(key, asked, &result, a.outcomes)
	a.hideLeases(l.plan.rules)
	usage := make([]Usage, len(a.outcomes))
	for i, o := range a.outcomes {
		usage[i] = l.plan.rules[i].usage(o.Used, o.ResetAfter, a.blocks.Wait())
	}
	return usage, nil
}

func (r *rule) usage(used int64, resetAfter, blockedFor time.Duration) Usage {
	return Usage{
		Name: r.Name, Limit: r.Capacity, Remaining: max(r.Capacity-used, 0), Used: used,
		ResetAfter: resetAfter, BlockedFor: blockedFor, Shadow: r.Shadow,
	}
}

// Reset forgets what key has used of the receiver's limits, and lifts its block.
// On a [Limiter.Member] other than "", it forgets only that member's counters and
// block. Otherwise it forgets the key's own and those of member "", and other
// members keep theirs. A request that is still running loses its [InFlight] place, and takes it again
// within 5 s. To leave the places alone, call Reset on a [Limiter.Plan] without that limit.
//
// It also clears this process's [FailLocal] counters, and what it has heard of the key. If the
// store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Reset(ctx context.Context, key string) (err error) {
	defer func() { l.family.waiters.freed(l.owner(key), err) }()
	if share := l.family.shareOf(l.plan); share != nil {
		defer share.memory.HearReset(l.owner(key)) // afterwards, when the store can no longer report what it had
	}
	if err := l.family.store.Reset(ctx, l.step(key)); err != nil {
		return blame(ctx, err)
	}
	return nil
}
