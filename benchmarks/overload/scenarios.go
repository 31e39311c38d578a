// Package overload sends more traffic at a backend than it can serve, under each kind of
// protection. Its tests run the scenarios on simulated time, and the benchmark runs some
// of them on real servers.
package overload

import (
	"math/rand/v2"
	"time"
)

// lightKeys are in every scenario.
const lightKeys = 50

// Scenario is a backend and its traffic.
type Scenario struct {
	Name string

	workers  int
	work     time.Duration            // how long a request takes a worker, on average
	cost     func(*rand.Rand) float64 // a request's work, as a multiple of that; default: from a half to one and a half
	slowness curve                    // multiplies all work
	thrashes bool                     // work takes longer the more requests wait for a worker
	cached   int64                    // so many requests are answered at once, for each that needs a worker
	replicas int                      // each has its own protection; default: 1

	heavyKeys            int     // 0 gives each request a new key
	heavyRate, lightRate float64 // requests a second, of all those keys together
	ramp                 curve   // multiplies the heavy rate
	patience             time.Duration

	length   time.Duration
	from, to time.Duration // the figures are of this time
}

// curve is a factor at each point of a run, from 0 to 1. Nil is 1 throughout.
type curve func(progress float64) float64

func (c curve) at(progress float64) float64 {
	if c == nil {
		return 1
	}
	return c(progress)
}

// during is factor from one point to another, and otherwise 1.
func during(from, to, factor float64) curve {
	return func(progress float64) float64 {
		if progress >= from && progress < to {
			return factor
		}
		return 1
	}
}

// The part of a run in which a backend is slow.
const slowsDown, recovers = 0.2, 0.7

// flood has a backend that serves 800 a second. Its figures are of the time in which the
// overload has settled, and end early enough that no request is saved by a recovery.
func flood(name string, heavyKeys int, rate float64) Scenario {
	return Scenario{
		Name: name, workers: 16, work: 20 * time.Millisecond, heavyKeys: heavyKeys, heavyRate: rate, lightRate: 100, patience: time.Second,
		length: 20 * time.Second, from: 6 * time.Second, to: 13 * time.Second,
	}
}

// SlowBackend is a scenario that a rate limit was tuned for, until the backend slows down.
func SlowBackend() Scenario {
	s := flood("One key, 600/s; the backend is five times slower", 1, 600)
	s.slowness = during(slowsDown, recovers, 5)
	return s
}

// BusyProcessor is so many requests a second for a server of its own.
func BusyProcessor(rate float64) Scenario {
	return Scenario{heavyKeys: 1, heavyRate: rate * 0.92, lightRate: rate * 0.08, patience: time.Second, length: 9 * time.Second, from: 4 * time.Second, to: 9 * time.Second}
}
