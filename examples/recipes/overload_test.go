package recipes

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func TestReadmesGateShedsWhatASlowBackendCannotServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, handler := nethttp.New(core.TokenBucket(100, time.Minute)), taking(time.Second)
		gate := core.MustNewGate(core.GateConfig{Slots: 64}) // the size of the database's pool, say
		handler = limit(nethttp.New(gate)(handler))
		assert.Equal(t, map[int]int{200: 56, 503: 44, 429: 10}, together(110, handler, func() *http.Request { return from("198.51.100.7", "") }))
	})
}
