package core

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Block makes the limiter and all its plans refuse key for d, on every replica. On a
// [Limiter.Member] other than "" it blocks only that member. d is from 1 ms to 366
// days. Of several blocks the latest end wins, and [Limiter.Reset] lifts them.
//
// If the store fails, the error wraps [ErrUnavailable]; under [FailLocal] the block
// then holds in this process, until the store is back or for an hour.
func (l *Limiter) Block(ctx context.Context, key string, d time.Duration) error {
	if !validSpan(d) {
		return fmt.Errorf("sluice: the block is %v, but must be from 1 ms to 366 days", d)
	}
	step := l.step(key)
	step.Block = roundUp(d)
	asked := l.family.asking()
	result, err := l.family.store.Block(ctx, step)
	if err == nil {
		l.hear(key, asked, &result, nil)
		return nil
	}
	if callerError(ctx) == nil {
		blocks := algorithm.Blocks{}.With(l.member != "", step.Block)
		l.hear(key, asked, &Result{KeyBlock: blocks.Key, MemberBlock: blocks.Member, Source: SourceImpaired}, nil)
	}
	return blame(ctx, err)
}
