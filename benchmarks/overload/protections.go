package overload

import (
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// KeyHeader says whose a request is.
const KeyHeader = "Account"

// maxWait is the gate's default, which the others are given too.
const maxWait = 500 * time.Millisecond

// Protection is middleware in front of the backend. Each call of Wrap makes a new one.
type Protection struct {
	Name string
	Wrap func(http.Handler) http.Handler
}

// Protections are those that a backend of 16 workers is tried with.
func (s Scenario) Protections() []Protection {
	return []Protection{
		None(),
		{"A rate limit", func(h http.Handler) http.Handler {
			return byAccount(core.TokenBucket(600, time.Second).WithBurst(60), h)
		}},
		Chi(16), Failsafe(),
		Gate("A gate of 16", core.GateConfig{Slots: 16}),
		Gate("With Spare: -1", core.GateConfig{Slots: 16, Spare: -1}),
		Gate("With a Target", core.GateConfig{Slots: 16, Target: s.patience / 3}),
	}
}

// None lets everything through.
func None() Protection {
	return Protection{"No protection", func(h http.Handler) http.Handler { return h }}
}

// Gate is Sluice's.
func Gate(name string, cfg core.GateConfig) Protection {
	return Protection{name, func(h http.Handler) http.Handler { return byAccount(core.MustNewGate(cfg), h) }}
}

func byAccount(policy core.Policy, h http.Handler) http.Handler {
	return nethttp.NewWithConfig(policy, nethttp.Config{Key: keyfuncs.Header(KeyHeader)})(h)
}

// Chi is chi's Throttle, with a backlog of four times its size.
func Chi(size int) Protection {
	return Protection{"chi's Throttle", func(h http.Handler) http.Handler { return middleware.ThrottleBacklog(size, 4*size, maxWait)(h) }}
}

// Failsafe is failsafe-go's adaptive limiter. It starts at 16 and goes no lower, as the gate does, and may
// queue. Its window is the best of four that were tried: with the default of a second it grows much more slowly.
func Failsafe() Protection {
	return Protection{"failsafe-go", func(h http.Handler) http.Handler {
		limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(16, 10_000, 16).WithQueueing(2, 3).
			WithRecentWindow(10*time.Millisecond, 30*time.Second, 10).Build()
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			permit, err := limiter.AcquirePermitWithMaxWait(r.Context(), maxWait)
			if err != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			defer permit.Record()
			h.ServeHTTP(w, r)
		})
	}}
}
