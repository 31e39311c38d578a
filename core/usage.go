package core

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// Usage is where a key stands with one limit.
type Usage struct {
	Name       string
	Limit      int64         // the capacity
	Remaining  int64         // whole units left, never negative, whether or not there is a block
	Used       int64         // units in use; above Limit, the rest is debt, if the store reports Outcome.Used
	ResetAfter time.Duration // until all of it is back
	BlockedFor time.Duration // until the key and member are no longer blocked; the same for every limit
	Shadow     bool
}

// Usage returns where key stands with each of the receiver's limits, in order.
// It spends nothing. If the store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Usage(ctx context.Context, key string) ([]Usage, error) {
	resets := l.family.resets.Load()
	result, err := run(ctx, l.family.store.Peek, l.step(key))
	if err != nil {
		return nil, blame(ctx, err)
	}
	l.rememberBlocks(key, &result, resets)
	a := answer{outcomes: make([]memory.Outcome, len(l.plan.rules))}
	a.read(l.plan.rules, &result)
	return a.usage(l.plan.rules), nil
}

func (a *answer) usage(rules []rule) []Usage {
	usage := make([]Usage, len(rules))
	for i, o := range a.outcomes {
		r := &rules[i]
		usage[i] = Usage{
			Name: r.Name, Limit: r.Capacity, Remaining: r.remaining(o.Outcome), Used: o.Used,
			ResetAfter: o.ResetAfter, BlockedFor: a.blocks.Wait(), Shadow: r.Shadow,
		}
	}
	return usage
}

// Reset forgets what key has used of the receiver's limits, and lifts its block.
// On a [Limiter.Member] other than "", it forgets only that member's counters and
// block. Otherwise it forgets the key's own and those of member "", and other
// members keep theirs.
//
// It also clears this process's [FailLocal] counters. If the store fails, the error
// wraps [ErrUnavailable].
func (l *Limiter) Reset(ctx context.Context, key string) error {
	if l.member != "" && !l.family.extended {
		return nil // the store keeps nothing for a member, and would forget the whole key
	}
	if l.share != nil {
		defer l.resetShare(key) // afterwards, when the store can no longer report the block
	}
	if err := l.family.store.Reset(ctx, l.step(key)); err != nil {
		return blame(ctx, err)
	}
	return nil
}
