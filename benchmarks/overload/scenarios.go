// Package overload sends more traffic at a backend than it can serve, under each kind of
// protection. Its test runs every scenario on simulated time, and the benchmark runs one
// of them over real HTTP.
package overload

import (
	"net/http"
	"time"

	"github.com/go-chi/chi/v5/middleware"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

const (
	// The backend can serve 800 requests a second: each takes a worker for 10 to 30 ms.
	workers  = 16
	meanWork = 20 * time.Millisecond

	// Light keys are in every scenario, and send lightRate a second in all.
	lightKeys = 50
	lightRate = 100

	patience = time.Second // of every client

	// The times of a run.
	slowsDown = 4 * time.Second
	settled   = 6 * time.Second
	recovers  = 14 * time.Second
	length    = 20 * time.Second

	keyHeader = "Account"
)

// Scenario is what happens besides the light keys' traffic.
type Scenario struct {
	Name      string
	heavyKeys int // 0 gives each request a new key
	rate      int // of all of them, a second
	slow      bool
}

// SlowBackend is a scenario that a rate limit was tuned for, until the backend slows down.
func SlowBackend() Scenario {
	return Scenario{"One key, 600/s; the backend is five times slower", 1, 600, true}
}

// Protection is middleware in front of the backend.
type Protection struct {
	Name string
	wrap func(http.Handler) http.Handler
}

// Protections returns new ones, which have seen no traffic.
func Protections() []Protection {
	byAccount := nethttp.Config{Key: keyfuncs.Header(keyHeader)}
	return []Protection{
		{"No protection", func(h http.Handler) http.Handler { return h }},
		{"A rate limit", nethttp.NewWithConfig(core.TokenBucket(600, time.Second).WithBurst(60), byAccount)},
		{"chi's ThrottleBacklog", middleware.ThrottleBacklog(workers, 4*workers, 500*time.Millisecond)},
		{"The gate", nethttp.NewWithConfig(core.MustNewGate(core.GateConfig{Slots: workers}), byAccount)},
		{"The gate, with chi's queue", nethttp.NewWithConfig(core.MustNewGate(core.GateConfig{Slots: workers, Queue: 4 * workers}), byAccount)},
	}
}
