package recipes

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func TestAGateShedsWhatASlowBackendCannotServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, handler := nethttp.New(core.TokenBucket(100, time.Minute)), taking(time.Second)
		gate := core.MustNewGate(core.GateConfig{Slots: 16, Target: time.Second}) // for clients that give up after 3 s
		handler = limit(nethttp.New(gate)(handler))
		assert.Equal(t, map[int]int{200: 14, 503: 86, 429: 10}, together(110, handler, func() *http.Request { return from("198.51.100.7", "") }))
	})
}

func TestCheckoutsAreServedBeforeBrowsing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		shop := nethttp.NewWithConfig(gate, nethttp.Config{Priority: func(r *http.Request) int {
			if r.URL.Path == "/checkout" {
				return 1
			}
			return 0
		}})
		handler, statuses := shop(taking(400*time.Millisecond)), make([]int, 3)
		var wg sync.WaitGroup
		for i, path := range []string{"/", "/", "/checkout"} {
			wg.Go(func() { statuses[i] = serve(handler, httptest.NewRequest(http.MethodGet, path, nil)).Code })
			synctest.Wait()
		}
		wg.Wait()
		assert.Equal(t, []int{200, 503, 200}, statuses)
	})
}
