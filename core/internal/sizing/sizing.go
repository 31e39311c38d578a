// Package sizing decides how many slots a gate has, from how long its requests take. It
// has no lock and no clock: core.Gate adds those.
package sizing

import (
	"math"
	"time"
)

const (
	// A round ends after this many requests, this long, and twice their mean, by
	// when the requests that started at the present size have had their say.
	roundRequests = 5
	roundTime     = 100 * time.Millisecond

	// A request counts for no more than this many targets, so that a few streams cannot outweigh all the others.
	longest = 3

	// A wait for the processor counts this many times, since a request has about three more
	// outside its slot: to be accepted, read and answered. More slots make all of them longer.
	processorWeight = 4
)

// Sizer keeps the mean time that requests spend in a slot near a target, by multiplicative
// increase and decrease. A backend that is given more than it can do at once only takes
// longer over each, so a mean below the target says that it can have more.
type Sizer struct {
	target float64 // in nanoseconds, as total is

	// The present round.
	began    time.Duration
	requests int
	total    float64 // of their times
	waited   bool
}

// New returns a sizer for a positive target.
func New(target time.Duration) *Sizer { return &Sizer{target: float64(target), began: math.MinInt64} }

// Waited notes that a request has to wait for a slot.
func (s *Sizer) Waited() { s.waited = true }

// Restart begins a new round.
func (s *Sizer) Restart(now time.Duration) { *s = Sizer{target: s.target, began: now} }

// Stay is a request's time in its slot.
type Stay struct {
	Start, End time.Duration
	Yielded    time.Duration // how much of it the request waited for the processor, when it yielded
}

// InTime reports whether a stay was short enough to be of use to a client, who waits for about three targets.
func (s *Sizer) InTime(stay Stay) bool { return float64(stay.End-stay.Start) < longest*s.target }

// Ended notes a request's stay, and returns the size to go on with. Running includes that request.
func (s *Sizer) Ended(stay Stay, size, running int) int {
	if s.requests == 0 {
		s.began = max(s.began, stay.Start) // The time in which the gate was idle is no part of a round.
	}
	s.requests++
	s.total += min(float64(stay.End-stay.Start+(processorWeight-1)*stay.Yielded), longest*s.target)
	mean, length := s.total/float64(s.requests), stay.End-s.began
	if s.requests < roundRequests || length < roundTime || float64(length) < 2*mean {
		return size
	}
	waited := s.waited
	s.Restart(stay.End)
	switch {
	case mean > s.target:
		// The cut is from what is running, so it is not repeated before the last one has taken hold.
		return min(size, int(float64(running)*max(0.5, 0.9*s.target/mean)))
	case waited:
		return int(float64(size)*min(2, math.Sqrt(s.target/mean))) + 1
	}
	return size
}
