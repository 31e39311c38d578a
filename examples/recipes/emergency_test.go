package recipes

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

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

// inEmergency runs a test on a service that allows 100 a minute, has 64 slots, and takes a second for each request.
func inEmergency(t *testing.T, test func(t *testing.T, api http.Handler, post func(path, form string) int)) {
	synctest.Test(t, func(t *testing.T) {
		c := &controls{
			limiter: core.MustNew(core.Config{Limits: []core.Limit{core.SlidingWindow(100, time.Minute)}}),
			gate:    core.MustNewGate(core.GateConfig{Slots: 64}),
		}
		test(t, c.protect(taking(time.Second)), func(path, form string) int {
			r := from("127.0.0.1", form)
			r.URL.Path = path
			return serve(c.staffRoutes(), r).Code
		})
	})
}

func TestStaffBlockAndUnblockAClient(t *testing.T) {
	inEmergency(t, func(t *testing.T, api http.Handler, post func(path, form string) int) {
		serve(api, acme())
		require.Equal(t, 200, post("/block", "key=acme&for=1h"))
		assert.Equal(t, "3600", serve(api, acme()).Header().Get("Retry-After"))
		assert.Equal(t, 200, serve(api, as("bigco", "")).Code)
		require.Equal(t, 200, post("/unblock", "key=acme"))
		assert.Equal(t, "98", serve(api, acme()).Header().Get("X-RateLimit-Remaining"), "what was used stays")
	})
}

func TestStaffLowerALimitAndUseIsKept(t *testing.T) {
	inEmergency(t, func(t *testing.T, api http.Handler, post func(path, form string) int) {
		assert.Equal(t, map[int]int{200: 15}, together(15, api, acme))
		require.Equal(t, 200, post("/limit", "limit=sliding 20/m"))
		assert.Equal(t, map[int]int{200: 5, 429: 10}, together(15, api, acme))
		require.Equal(t, 200, post("/limit", "limit=sliding 100/m"))
		assert.Equal(t, "79", serve(api, acme()).Header().Get("X-RateLimit-Remaining"))
	})
}

func TestStaffShrinkTheGate(t *testing.T) {
	inEmergency(t, func(t *testing.T, api http.Handler, post func(path, form string) int) {
		assert.Equal(t, map[int]int{200: 20}, together(20, api, acme))
		require.Equal(t, 200, post("/slots", "n=16"))
		assert.Equal(t, map[int]int{200: 14, 503: 6}, together(20, api, acme), "one key gets seven eighths")
	})
}

func TestStaffSwitchALimitOff(t *testing.T) {
	for _, way := range []struct {
		path, off, on string
		blocked       int // what a blocked client gets meanwhile
	}{
		{"/limit", "limit=sliding 100/m shadow", "limit=sliding 100/m", 429},
		{"/switch", "off=true", "off=false", 200},
	} {
		inEmergency(t, func(t *testing.T, api http.Handler, post func(path, form string) int) {
			require.Equal(t, 200, post("/block", "key=bigco&for=1h"))
			require.Equal(t, 200, post(way.path, way.off))
			assert.Equal(t, map[int]int{200: 56, 503: 94}, together(150, api, acme), "only the gate is left")
			assert.Equal(t, way.blocked, serve(api, as("bigco", "")).Code)
			require.Equal(t, 200, post(way.path, way.on))
			assert.Equal(t, map[int]int{200: 56, 503: 44, 429: 50}, together(150, api, acme))
		})
	}
}

func TestAMistypedChangeChangesNothing(t *testing.T) {
	inEmergency(t, func(t *testing.T, api http.Handler, post func(path, form string) int) {
		require.Equal(t, 200, post("/limit", "limit=sliding 80/m"))
		for path, forms := range map[string][]string{
			"/block":  {"for=1h", "key=acme", "key=acme&for=-1h"},
			"/limit":  {"", "limit=0/m", "limit=lots"},
			"/slots":  {"", "n=0", "n=few"},
			"/switch": {"", "off=maybe"},
		} {
			for _, form := range forms {
				assert.Equal(t, 400, post(path, form), "%s %s", path, form)
			}
		}
		assert.Equal(t, map[int]int{200: 56, 503: 24, 429: 70}, together(150, api, acme))
	})
}
