package core

import (
	"context"
	"math"
	"slices"
	"time"
)

// A decision whose reply is lost may have been counted all the same. So a waiter must not use
// decisions to find out whether something has come back, or a slow store would charge it at every
// try. It looks first, which charges nothing, and asks for a decision only if there is room.

// shouldRetry reports whether a waiter that has woken should be decided again. last is its last
// refusal, which holds until due unless something comes back. An error is the store's, and says
// that the FailureMode should decide in its place.
func (l *Limiter) shouldRetry(ctx context.Context, key string, w *waiter, last *Decision, due time.Time) (bool, error) {
	wantsPlace := w.spot.lack.InFlight
	isDue := !time.Now().Before(due)
	if l.plan.memory != nil || isDue && !wantsPlace && !last.Degraded {
		return true, nil // Memory loses no reply, and a refusal that has run out leaves nothing to look for.
	}
	usage, err := l.Usage(ctx, key)
	if err != nil {
		// An outage neither lets in a caller whom the store has told to wait, nor ends its wait.
		storesRefusalHolds := wantsPlace && w.isStillTakenForFull() || !isDue && !last.Degraded
		return !storesRefusalHolds, err
	}
	fitting := w.spot.timesThatItFits(usage)
	if wantsPlace { // It alerts nobody, since those in a line for places may all lack a rate too.
		w.noteAnswer()
		return fitting > 0, nil
	}
	w.alertOthers(fitting - 1)
	return fitting > 0 || isDue, nil
}

// timesThatItFits returns how many callers like the one in this spot could have what they lack.
func (s spot) timesThatItFits(usage []Usage) int64 {
	i := slices.IndexFunc(usage, func(u Usage) bool { return u.Name == s.lack.Name })
	switch {
	case i >= 0:
		return usage[i].Remaining / max(s.need, 1) // A cost of 0 needs a unit too.
	case usage[0].BlockedFor > 0:
		return 0
	default:
		return math.MaxInt64
	}
}

// try decides a request that may have been refused before, and returns how long that took. Given
// a failure of the store, it leaves the store alone and lets the FailureMode decide.
func (l *Limiter) try(ctx context.Context, key string, req *request, d *Decision, failure error) (time.Duration, error) {
	req.answered, *d = answered{}, Decision{}
	if failure != nil {
		return 0, l.degrade(ctx, key, req, d, failure)
	}
	return l.timedTake(ctx, key, req, d)
}
