package recipes

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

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
