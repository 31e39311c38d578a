package core

import (
	"context"
	"fmt"
	"time"
)

// Usage returns where key stands with each of the receiver's limits, in order.
// It spends nothing. If the store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Usage(ctx context.Context, key string) ([]Usage, error) {
	var a answer
	if err := l.plan.peek(ctx, l.owner(key), &a); err != nil {
		return nil, err
	}
	usage := make([]Usage, len(l.plan.rules))
	for i := range usage {
		r, o := &l.plan.rules[i], &a.outcomes[i]
		if r.InFlight {
			r.hideLease(o)
		}
		usage[i] = r.usage(o.Used, o.ResetAfter, a.blocks.Wait())
	}
	return usage, nil
}

// Block makes the limiter and all its plans refuse key for d, on every replica. On a
// [Limiter.Member] other than "" it blocks only that member. d is from 1 ms to 366
// days. Of several blocks the latest end wins, and [Limiter.Reset] lifts them.
//
// If the store fails, the error wraps [ErrUnavailable]; under [FailLocal] the block
// then holds in this process, until the store decides for the key again or for an hour.
func (l *Limiter) Block(ctx context.Context, key string, d time.Duration) error {
	if !validSpan(d) {
		return fmt.Errorf("sluice: the block is %v, but must be from 1 ms to 366 days", d)
	}
	return l.plan.block(ctx, l.owner(key), roundUp(d))
}

// Reset forgets what key has used of the receiver's limits, and lifts its block.
// On a [Limiter.Member] other than "", it forgets only that member's counters and
// block. Otherwise it forgets the key's own and those of member "", and other
// members keep theirs. A request that is still running loses its [InFlight] permit, and takes it again
// within 5 s. To leave the permits alone, call Reset on a [Limiter.Plan] without that limit.
//
// It also clears this process's [FailLocal] counters and snapshots of the key, and cancels what it
// has yet to write back for it. If the store fails, the error wraps [ErrUnavailable].
func (l *Limiter) Reset(ctx context.Context, key string) error {
	err := l.plan.reset(ctx, l.owner(key))
	if err == nil && l.plan.pace >= 0 {
		l.plan.queues.turns.Forget(key, l.member)
	}
	l.plan.queues.refused.Wake(key, l.member, err == nil)
	return err
}

// SetReplicas changes [Config.Replicas] for the limiter and all its plans. It is safe to call at any
// time. During an outage it applies from the next decision, and what this process has admitted stays counted.
func (l *Limiter) SetReplicas(n int) {
	if f := l.family.outages.fallback; f != nil {
		f.floor.Store(int64(n))
	}
}

// Flush waits until the limiter and its plans have nothing left to write back of what they admitted or settled in
// an outage. The writing goes on by itself, but ends with the process, so call Flush before that exits, and
// before the store's client is closed. Give ctx a deadline, since the outage may last.
//
// It returns at once if nothing is owed. It does not tell of units that have lapsed, were in doubt, or did not fit in memory.
func (l *Limiter) Flush(ctx context.Context) error {
	f := l.family.outages.fallback
	if f == nil {
		return nil
	}
	if err := f.ledger.Flush(ctx); err != nil {
		return fmt.Errorf("sluice: limiter %q has not written back all that it owes: %w", l.Name(), err)
	}
	return nil
}
