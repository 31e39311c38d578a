package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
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

// newAPI is what main serves, with a Redis store. Tests pass nil, and count in memory.
func newAPI(store core.Store, buildReport http.HandlerFunc) http.Handler {
	limiter := core.MustNew(core.Config{Name: "reports", Store: store, Limits: []core.Limit{
		core.SlidingWindow(3, time.Hour), core.InFlight(1),
	}})
	limit := nethttp.NewWithConfig(limiter, nethttp.Config{Key: keyfuncs.Value(accountKey{})})
	mux := http.NewServeMux()
	mux.Handle("POST /reports", authenticate(limit(buildReport)))
	return mux
}

// authenticate stands in for checking a token, and takes it for the account's name.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		account := keyfuncs.BearerToken()(nethttp.Request(r))
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, account)))
	})
}

func TestReportsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPI(nil, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		post := func(token string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/reports", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			api.ServeHTTP(w, r)
			return w
		}

		go post("acme")
		synctest.Wait() // until that request is in its handler
		assert.Equal(t, 429, post("acme").Code, "one at a time")
		assert.Equal(t, 200, post("bigco").Code, "each account has its own budget")

		assert.Equal(t, 200, post("acme").Code)
		assert.Equal(t, 200, post("acme").Code)
		refused := post("acme")
		assert.Equal(t, 429, refused.Code, "three an hour")
		assert.Equal(t, "3420", refused.Header().Get("Retry-After"))

		time.Sleep(3420 * time.Second)
		assert.Equal(t, 200, post("acme").Code)
	})
}

func TestAClockOfYourOwn(t *testing.T) {
	limits := []core.Limit{core.FixedWindow(1, time.Hour)}
	var elapsed atomic.Int64
	start := time.Now()
	store := core.NewMemoryStore(core.MemoryConfig{
		Now: func() time.Time { return start.Add(time.Duration(elapsed.Load())) },
	})
	limiter := core.MustNew(core.Config{Name: "test", Limits: limits, Store: store})
	allowed := func() bool {
		d, err := limiter.Allow(t.Context(), "acme")
		require.NoError(t, err)
		return d.Allowed
	}
	assert.True(t, allowed())
	assert.False(t, allowed())
	elapsed.Add(int64(time.Hour)) // an hour later
	assert.True(t, allowed())
}
