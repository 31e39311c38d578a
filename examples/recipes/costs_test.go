package recipes

import (
	"log"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func chargeTrueCost(work func(http.ResponseWriter, *http.Request) (used int64)) http.Handler {
	tokens := core.MustNew(core.Config{Limits: []core.Limit{
		core.TokenBucket(20, time.Minute).PerRequest(), // 20 requests a minute
		core.FixedWindow(1000, time.Minute),            // and 1000 tokens
	}})
	limit := nethttp.NewWithConfig(tokens, nethttp.Config{
		Key:        keyfuncs.Value(accountKey{}),
		Cost:       func(*http.Request) int64 { return 200 }, // the estimate
		KeepTicket: true,
	})
	return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		used := work(w, r)
		if err := nethttp.Ticket(r).Settle(r.Context(), used); err != nil {
			log.Print(err)
		}
	}))
}

func TestTheTrueCostReplacesTheEstimate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		used := int64(1)
		h := chargeTrueCost(func(http.ResponseWriter, *http.Request) int64 { return used })
		for i := range 21 { // the estimates alone would allow 5
			assert.Equal(t, i < 20, serve(h, as("acme", "")).Code == 200)
		}
		used = 5000
		assert.Equal(t, 200, serve(h, as("bigco", "")).Code)
		assert.Equal(t, 429, serve(h, as("bigco", "")).Code)
		time.Sleep(time.Minute)
		assert.Equal(t, 200, serve(h, as("bigco", "")).Code, "a window's debt ends with it")
	})
}

func TestServerErrorsAreFree(t *testing.T) {
	limit := nethttp.NewWithConfig(core.FixedWindow(100, time.Hour), nethttp.Config{
		Count: func(status int) bool { return status < 500 }, // our own errors are free
	})
	broken := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	client := func() *http.Request { return from("198.51.100.7", "") }
	assert.Equal(t, map[int]int{502: 50}, together(50, limit(broken), client))
	assert.Equal(t, map[int]int{200: 100, 429: 1}, together(101, limit(nothing), client))
}
