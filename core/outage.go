package core

import (
	"cmp"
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

// outageLogs keeps two logs apart. Where a worker and middleware share a limiter, the
// worker's line would otherwise keep the middleware's own Logger from being told.
type outageLogs struct{ inConfig, inOptions outageLog }

// logFor returns where a request tells of outages. own is its AdmitOptions.Logger.
func (f *family) logFor(own *slog.Logger) (*outageLog, *slog.Logger) {
	// Programs often call slog.SetDefault after they have made their limiters.
	if logger := cmp.Or(f.logger, slog.Default()); own == nil || own == logger {
		return &f.outages.inConfig, logger
	}
	return &f.outages.inOptions, own
}

func (f *family) logOutage(ctx context.Context, own *slog.Logger, err error) {
	log, logger := f.logFor(own)
	switch outages := log.noteFailure(); {
	case outages >= flapCount:
		logger.ErrorContext(ctx, "sluice: the store is unavailable again, and will count as recovered after a minute without a failure",
			"limiter", f.name, "mode", f.onError.String(), "error", err)
	case outages > 0:
		logger.ErrorContext(ctx, "sluice: the store is unavailable", "limiter", f.name, "mode", f.onError.String(), "error", err)
	}
}

func (f *family) logRecovery(ctx context.Context, own *slog.Logger) {
	if log, logger := f.logFor(own); log.open.Load() && log.noteSuccess() {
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
