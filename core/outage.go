package core

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// A store that fails for the flapCount-th time without a calm spell in between is
// flapping, and has recovered only after such a spell.
const (
	flapCount = 3
	calmSpell = time.Minute
)

// outageLog logs when a store's outage starts and ends, and not each failure.
type outageLog struct {
	open atomic.Bool // an outage has been logged, and its end has not

	mu          sync.Mutex
	outages     int // since the last calm spell
	lastFailure time.Time
}

func (f *family) logOutage(ctx context.Context, logger *slog.Logger, err error) {
	if logger == nil {
		return
	}
	switch outages := f.outages.noteFailure(); {
	case outages >= flapCount:
		logger.ErrorContext(ctx, "sluice: the store is unavailable again, and will count as recovered after a minute without a failure",
			"limiter", f.name, "mode", f.onError.String(), "error", err)
	case outages > 0:
		logger.ErrorContext(ctx, "sluice: the store is unavailable", "limiter", f.name, "mode", f.onError.String(), "error", err)
	}
}

func (f *family) logRecovery(ctx context.Context, logger *slog.Logger) {
	if logger != nil && f.outages.open.Load() && f.outages.noteSuccess() {
		logger.InfoContext(ctx, "sluice: the store has recovered", "limiter", f.name)
	}
}

// noteFailure returns the number of the outage that starts, or 0 if one goes on.
func (o *outageLog) noteFailure() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	calm := time.Since(o.lastFailure) >= calmSpell
	if o.lastFailure = time.Now(); o.open.Swap(true) {
		return 0
	}
	if calm {
		o.outages = 0
	}
	o.outages++
	return o.outages
}

// noteSuccess reports whether it ends an outage.
func (o *outageLog) noteSuccess() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.outages >= flapCount && time.Since(o.lastFailure) < calmSpell {
		return false
	}
	return o.open.Swap(false)
}
