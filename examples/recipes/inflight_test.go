package recipes

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func limitStreams(store core.Store, isPro func(*http.Request) bool) (func(http.Handler) http.Handler, error) {
	free := core.MustNew(core.Config{Name: "streams", Store: store, Limits: []core.Limit{
		core.InFlight(2), core.TokenBucket(20, time.Minute),
	}})
	pro, err := free.Plan(core.InFlight(10), core.TokenBucket(600, time.Minute))
	if err != nil {
		return nil, err
	}
	return nethttp.NewWithConfig(free, nethttp.Config{
		Key: keyfuncs.Value(accountKey{}),
		LimiterFor: func(r *http.Request) *core.Limiter {
			if isPro(r) {
				return pro
			}
			return nil
		},
	}), nil
}

func TestEachPlanHasItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, err := limitStreams(nil, func(r *http.Request) bool { return r.Context().Value(accountKey{}) == "bigco" })
		require.NoError(t, err)
		for range 2 {
			assert.Equal(t, map[int]int{200: 2, 429: 10}, together(12, limit(taking(time.Hour)), func() *http.Request { return as("acme", "") }))
			assert.Equal(t, map[int]int{200: 10, 429: 2}, together(12, limit(taking(time.Hour)), func() *http.Request { return as("bigco", "") }))
		}
	})
}

func startExports(store core.Store, export func(account string)) http.HandlerFunc {
	exports := core.MustNew(core.Config{Name: "exports", Store: store, Limits: []core.Limit{core.InFlight(1)}})
	check := nethttp.NewCheck(exports, nethttp.Config{})
	return func(w http.ResponseWriter, r *http.Request) {
		account := r.Context().Value(accountKey{}).(string)
		ticket, ok := check(w, r, account, 1)
		if !ok {
			return // an export is running, and the client has been told so
		}
		go func() {
			defer ticket.Release()
			export(account)
		}()
		w.WriteHeader(http.StatusAccepted)
	}
}

func TestOneExportAtATimeOnTwoReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, export := newStore(), func(string) { time.Sleep(10 * time.Minute) }
		a, b := startExports(store, export), startExports(store, export)
		assert.Equal(t, 202, serve(a, as("acme", "")).Code)
		time.Sleep(9 * time.Minute)
		assert.Equal(t, []int{429, 202}, []int{serve(b, as("acme", "")).Code, serve(b, as("bigco", "")).Code})
		time.Sleep(time.Minute)
		assert.Equal(t, 202, serve(b, as("acme", "")).Code)
		time.Sleep(time.Hour)
	})
}
