package algorithm

import (
	"math"
	"time"
)

// Request asks a counter for room.
type Request struct {
	Now  int64
	Cost int64 // in units, and not negative

	// Spend says to use the units if there is room. It is false until all of
	// the key's other limits have said that they have room too.
	Spend bool
}

// Outcome is a counter's answer to a [Request]. Its spans count from Request.Now.
type Outcome struct {
	Wait       time.Duration // if refused, until a retry would have room; otherwise 0
	Charged    int64         // the units that the request spent
	Used       int64         // the units in use afterwards, rounded up
	ResetAfter time.Duration // until nothing is in use
}

// Mark says where in a counter some units were charged, so that a refund takes
// out those units and not a later request's.
type Mark [3]int64

// Deadline returns t in Unix microseconds. The zero time is no deadline, and so the latest of all.
func Deadline(t time.Time) int64 {
	if t.IsZero() {
		return math.MaxInt64
	}
	return t.UnixMicro()
}
