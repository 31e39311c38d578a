package redisstore

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	failuresToOpen = 3
	probeEvery     = time.Second

	// A server that failed and has had no call for this long has probably left
	// its cluster.
	failureMemory = time.Minute
)

// health is a circuit breaker: once a server has failed three times in a row, calls
// fail at once, but for one probe a second. Its lane's lock guards it.
type health struct {
	timeout time.Duration

	failures int
	cause    error         // what calls fail with meanwhile
	failed   time.Time     // the last failure or probe
	answered time.Time     // the last reply
	lastTrip time.Duration // how long that reply took

	punctual time.Time // the last reply that came within the timeout
	silent   time.Time // when a caller last waited out its timeout with no reply to anybody

	// unwritable says that the server refused a write, and has taken none since.
	// It still answers refusals, which must not pass for a recovery.
	unwritable bool
}

// admit returns an error for a call that should fail at once.
func (h *health) admit() error {
	if h.failures < failuresToOpen {
		return nil
	}
	if time.Since(h.failed) < probeEvery {
		return h.cause
	}
	h.failed = time.Now()
	return nil
}

// noteTrip records a trip that has ended, whether on time or not.
func (h *health) noteTrip(batch []*call, start time.Time) {
	for _, c := range batch {
		switch {
		case refusesWrites(c.err):
			h.unwritable = true
		case slices.ContainsFunc(c.result.Outcomes, func(o core.Outcome) bool { return o.Charged > 0 }):
			h.unwritable = false
		}
	}
	if err := failureOf(batch); err != nil {
		h.noteFailure(err, start)
	} else {
		h.failures, h.answered = 0, time.Now()
		if h.lastTrip = h.answered.Sub(start); h.lastTrip < h.timeout {
			h.punctual = h.answered
		}
	}
}

// noteFailure records a failed trip. Trips that were under way together count as
// one, since a single pause of this process makes them all late. A trip that was
// overtaken by a reply does not count, since the server is working.
func (h *health) noteFailure(err error, start time.Time) {
	if h.failed.After(start) || h.answered.After(start) {
		return
	}
	h.failures, h.failed = min(h.failures+1, failuresToOpen), time.Now()
	h.cause = fmt.Errorf("not tried, since the last calls failed: %s", err.Error())
}

// noteSilence records that a caller who began at start has timed out. Its trip
// will be found to have failed only a moment later.
func (h *health) noteSilence(start time.Time) {
	if !h.answered.After(start) {
		h.silent = time.Now()
	}
}

// isNear reports whether the server answered a moment ago, and quickly.
func (h *health) isNear() bool {
	return h.failures == 0 && h.lastTrip < time.Millisecond && time.Since(h.answered) < idleRisk
}

func (h *health) failing() bool {
	return h.failures > 0 && time.Since(h.failed) < failureMemory ||
		h.silent.After(h.answered) && time.Since(h.silent) < failureMemory ||
		h.unwritable && time.Since(h.answered) < probeEvery
}

// failureOf is a trip's error, unless the server answered any of its calls.
func failureOf(batch []*call) error {
	if slices.ContainsFunc(batch, func(c *call) bool { return c.err == nil || isMigrating(c.err) }) {
		return nil
	}
	return batch[0].err
}
