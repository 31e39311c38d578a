package algorithm

import "time"

// Request asks a counter for room.
type Request struct {
	Now  int64
	Cost int64 // in units, and not negative

	// Spend says to use the units if there is room. It is false when a store
	// only looks, or when another of the key's limits has refused the request.
	Spend bool
}

// Outcome is a counter's answer to a [Request]. Its spans count from Request.Now.
type Outcome struct {
	Wait       time.Duration // until there is room for the cost; 0 if there is now
	Charged    int64         // the units that the request spent
	Used       int64         // the units in use afterwards, rounded up
	ResetAfter time.Duration // until nothing is in use
}

// Mark says where in a counter some units were charged, so that a refund takes
// out those units and not a later request's.
type Mark [3]int64
