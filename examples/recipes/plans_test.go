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

func limitByPlan(store core.Store, isPro func(*http.Request) bool) (func(http.Handler) http.Handler, error) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		return nil, err
	}
	free := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(10, time.Minute), core.Daily(100, paris)},
		Store:  store, // from redisstore.New, or nil for memory
	})
	pro, err := free.Plan(core.TokenBucket(600, time.Minute), core.Daily(50_000, paris))
	if err != nil {
		return nil, err
	}
	return nethttp.NewWithConfig(free, nethttp.Config{
		Key: keyfuncs.Value(accountKey{}), // what authentication stored
		LimiterFor: func(r *http.Request) *core.Limiter {
			if isPro(r) {
				return pro
			}
			return nil
		},
	}), nil
}

func TestAnUpgradeKeepsWhatWasUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upgraded := false
		limit, err := limitByPlan(nil, func(*http.Request) bool { return upgraded })
		require.NoError(t, err)
		assert.Equal(t, map[int]int{200: 10, 429: 2}, together(12, limit(nothing), acme))
		upgraded = true
		assert.Equal(t, "589", serve(limit(nothing), acme()).Header().Get("X-RateLimit-Remaining"))
	})
}

func TestAfterADowngradeUseDrainsAtTheOldRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := core.MustNew(core.Config{Limits: []core.Limit{core.TokenBucket(1000, time.Minute)}})
		small, err := large.Plan(core.TokenBucket(10, time.Minute))
		require.NoError(t, err)
		_, err = large.AllowN(t.Context(), "acme", 1000)
		require.NoError(t, err)
		d, err := small.Allow(t.Context(), "acme")
		require.NoError(t, err)
		assert.Equal(t, 59460*time.Millisecond, d.RetryAfter)
	})
}
