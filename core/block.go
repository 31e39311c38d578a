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
// then holds in this process, until the store is back or for an hour. If the store is no
// [ExtendedStore], the error wraps [errors.ErrUnsupported].
func (l *Limiter) Block(ctx context.Context, key string, d time.Duration) error {
	switch {
	case !validSpan(d):
		return fmt.Errorf("sluice: the block is %v, but must be from 1 ms to 366 days", d)
	case !l.family.extended:
		return unsupported("Block", l.family.store)
	}
	step := l.step(key)
	step.Block = roundUp(d)
	result, err := run(ctx, l.family.store.Adjust, step)
	if err != nil {
		if l.share != nil && callerError(ctx) == nil {
			l.share.memory.Block(l.owner(key), min(step.Block, longestRemembered))
		}
		return blame(ctx, err)
	}
	l.rememberBlocks(key, &result)
	return nil
}

// A local copy of a block lasts at most this long, because another replica may lift
// the block without this one hearing of it.
const longestRemembered = time.Hour

// rememberBlocks keeps what the store last said of key's blocks, so that under
// FailLocal an outage does not lift them.
func (l *Limiter) rememberBlocks(key string, result *Result) {
	if l.share == nil || !l.family.extended {
		return
	}
	blocks := algorithm.Blocks{Key: min(result.KeyBlock, longestRemembered), Member: min(result.MemberBlock, longestRemembered)}
	switch {
	case !result.Impaired:
		l.share.memory.CopyBlocks(l.owner(key), blocks)
	case blocks.Wait() > 0: // an impaired store may have missed a block that began here, so it lifts none
		l.share.memory.ExtendBlocks(l.owner(key), blocks)
	}
}
