package core

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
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
	l.rememberBlocks(key, &result, l.family.resets.Load())
	return nil
}

// A local copy of a block lasts at most this long, because another replica may lift
// the block without this one hearing of it.
const longestRemembered = time.Hour

// resetCount counts a family's calls of Reset, so that an answer which was under way during
// one cannot bring back the block that it lifted. The lock orders that check with the Reset.
type resetCount struct {
	sync.RWMutex
	atomic.Uint64
}

// rememberBlocks keeps what the store last said of key's blocks, so that under FailLocal
// an outage does not lift them. resets is the count from before the store was asked.
func (l *Limiter) rememberBlocks(key string, result *Result, resets uint64) {
	if l.share == nil || !l.family.extended || result.Impaired && result.KeyBlock == 0 && result.MemberBlock == 0 {
		return
	}
	l.family.resets.RLock()
	defer l.family.resets.RUnlock()
	blocks := algorithm.Blocks{Key: min(result.KeyBlock, longestRemembered), Member: min(result.MemberBlock, longestRemembered)}
	switch {
	case l.family.resets.Load() != resets: // the key's next answer will do
	case result.Impaired: // the store may have missed a block that began here, so it lifts none
		l.share.memory.ExtendBlocks(l.owner(key), blocks)
	default:
		l.share.memory.CopyBlocks(l.owner(key), blocks)
	}
}

// resetShare forgets key's FailLocal counters and blocks.
func (l *Limiter) resetShare(key string) {
	l.family.resets.Lock()
	defer l.family.resets.Unlock()
	l.family.resets.Add(1)
	l.share.memory.Reset(l.owner(key))
}
