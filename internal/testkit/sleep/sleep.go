// Package sleep waits, unless a context ends first.
package sleep

import (
	"context"
	"time"
)

// For waits for d, and then returns ctx's error. It returns nil at once if
// there is nothing to wait for.
func For(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
