package recipes

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// accountKey is the context key under which authentication stores the account.
type accountKey struct{}

// controls are what staff can change while the service runs.
type controls struct {
	limiter *core.Limiter
	gate    *core.Gate
	plan    atomic.Pointer[core.Limiter] // nil for the limiter's own limits
	off     atomic.Bool
}

func (c *controls) protect(next http.Handler) http.Handler {
	account := keyfuncs.Value(accountKey{})
	limit := nethttp.NewWithConfig(c.limiter, nethttp.Config{
		Key:        account,
		LimiterFor: func(*http.Request) *core.Limiter { return c.plan.Load() },
		Skip:       func(*http.Request) bool { return c.off.Load() },
	})
	gate := nethttp.NewWithConfig(c.gate, nethttp.Config{Key: account})
	return limit(gate(next))
}

func (c *controls) block(r *http.Request) error {
	d, err := time.ParseDuration(r.FormValue("for"))
	if err != nil || r.FormValue("key") == "" {
		return errors.New("give a key and a time, as in key=acme&for=1h")
	}
	return c.limiter.Block(r.Context(), r.FormValue("key"), d)
}

func (c *controls) unblock(r *http.Request) error {
	return liftBlockOnly(r.Context(), c.limiter, r.FormValue("key"), "")
}

func (c *controls) setLimit(r *http.Request) error {
	limit, err := core.ParseLimit(r.FormValue("limit"))
	if err != nil {
		return err
	}
	plan, err := c.limiter.Plan(limit)
	if err == nil {
		c.plan.Store(plan)
	}
	return err
}

func (c *controls) setSlots(r *http.Request) error {
	n, err := strconv.Atoi(r.FormValue("n"))
	if err != nil || n < 1 {
		return errors.New("give a number of at least 1, as in n=16")
	}
	c.gate.SetSlots(n)
	return nil
}

func (c *controls) switchOff(r *http.Request) error {
	off, err := strconv.ParseBool(r.FormValue("off"))
	if err == nil {
		c.off.Store(off)
	}
	return err
}

func (c *controls) staffRoutes() http.Handler {
	mux := http.NewServeMux()
	for path, change := range map[string]func(*http.Request) error{
		"/block": c.block, "/unblock": c.unblock, "/limit": c.setLimit, "/slots": c.setSlots, "/switch": c.switchOff,
	} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			if err := change(r); errors.Is(err, core.ErrUnavailable) {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	return mux
}

// liftBlockOnly lifts a block, and leaves what was used. Plans share their blocks, and
// Reset forgets only the counters of the plan that it is called on.
func liftBlockOnly(ctx context.Context, limiter *core.Limiter, key, member string) error {
	spare, err := limiter.Plan(core.FixedWindow(1, time.Second).Named("unused"))
	if err != nil {
		return err
	}
	return spare.Member(member).Reset(ctx, key)
}
