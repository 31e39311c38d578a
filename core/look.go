package core

import (
	"context"
	"slices"
	"time"
)

// A decision whose reply is lost may have been counted all the same. So a waiter sends one before
// its wait is over only if the store has just answered. Otherwise it first looks at its usage,
// which charges nothing. A look never admits or refuses: it only says whether a try is worth sending.

// lookFirst reports whether a waiter that has woken should try again. If that try must not
// reach the store, it leaves req.failure set, and the try fails with that.
func (l *Limiter) lookFirst(ctx context.Context, key string, w *waiter, req *request) (try bool) {
	failing := w.isStoreFailing()
	switch {
	case w.woke == due, w.woke == alerted && !failing:
		req.failure = nil
		return true
	case req.failure != nil && time.Now().Before(w.quietUntil):
		return true
	}
	usage, err := l.Usage(ctx, key)
	if err == nil && req.failure != nil {
		// A store may answer looks and still lose the replies to decisions. If so, tries must be rare.
		w.quietUntil = time.Now().Add(retryInDoubtEvery)
	}
	req.failure = err
	// Only a decision shows that an outage is over, since a store may answer looks and refuse writes.
	return err != nil || failing || !w.spot.isStillLacking(usage)
}

// isStillLacking reports whether a decision would leave the caller in this spot.
func (s spot) isStillLacking(usage []Usage) bool {
	blocked := usage[0].BlockedFor > 0
	i := slices.IndexFunc(usage, func(u Usage) bool { return u.Name == s.lack.Name })
	if i < 0 { // It waits for the end of a block.
		return blocked
	}
	return !blocked && usage[i].Remaining < max(s.need, 1) // A cost of 0 needs a unit too.
}
