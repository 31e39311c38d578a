package recipes

import (
	"context"
	"time"

	"github.com/sluice/sluice/core"
)

// checkStore returns nil as soon as the store can be read and written, or else why it cannot. Unlike
// a PING it runs the script, so it also finds a full server or a missing permission. On a cluster it reaches one node.
func checkStore(ctx context.Context, limiter *core.Limiter, patience time.Duration) error {
	const key = "!start-up" // Middleware spells no client's key like this.
	for end := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		err := limiter.Block(ctx, key, time.Second)
		if err == nil {
			err = limiter.Reset(ctx, key)
		}
		if err == nil || time.Now().After(end) || ctx.Err() != nil {
			return err
		}
	}
}
