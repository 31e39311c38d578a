package recipes

import (
	"context"
	"errors"
	"log"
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

func TestAPlanWithAnotherPeriodAlgorithmOrNameStartsUnused(t *testing.T) {
	for limit, left := range map[core.Limit]int64{
		core.FixedWindow(200, time.Hour):                100,
		core.FixedWindow(200, 2*time.Hour).Named("1h"):  200,
		core.SlidingWindow(200, time.Hour):              200,
		core.FixedWindow(200, time.Hour).Named("other"): 200,
	} {
		before := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(100, time.Hour)}})
		_, err := before.AllowN(t.Context(), "acme", 100)
		require.NoError(t, err)
		after, err := before.Plan(limit)
		require.NoError(t, err)
		usage, err := after.Usage(t.Context(), "acme")
		require.NoError(t, err)
		assert.Equal(t, left, usage[0].Remaining, limit)
	}
}

type planKey struct{}

func limitEveryCustomer(free, pro *core.Limiter, lookUp func(*http.Request) (string, error), next http.Handler) (http.Handler, error) {
	plans := map[string]*core.Limiter{"free": free, "pro": pro}
	for name, limit := range map[string]core.Limit{
		"unlimited": core.Daily(1e12, nil).Shadow(),
		"unknown":   core.TokenBucket(60, time.Minute).Named("unknown"),
	} {
		plan, err := free.Plan(limit)
		if err != nil {
			return nil, err
		}
		plans[name] = plan
	}
	limited := nethttp.NewWithConfig(plans["unknown"], nethttp.Config{
		Key: keyfuncs.Value(accountKey{}),
		LimiterFor: func(r *http.Request) *core.Limiter {
			return plans[r.Context().Value(planKey{}).(string)] // nil for a name that the map lacks
		},
	})(next)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, err := lookUp(r)
		switch {
		case err != nil:
			log.Print(err)
			name = "unknown"
		case name == "suspended":
			http.Error(w, "this account is suspended", http.StatusForbidden)
			return
		}
		limited.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), planKey{}, name)))
	}), nil
}

// subscriber is acme, and what a look-up of its plan returns.
type subscriber struct {
	http.Handler
	free *core.Limiter
	plan string
	err  error
}

func newSubscriber(t *testing.T, plan string) *subscriber {
	s := &subscriber{plan: plan, free: core.MustNew(core.Config{Limits: []core.Limit{core.Daily(100, nil)}})}
	pro, err := s.free.Plan(core.Daily(50_000, nil))
	require.NoError(t, err)
	s.Handler, err = limitEveryCustomer(s.free, pro, func(*http.Request) (string, error) { return s.plan, s.err }, nothing)
	require.NoError(t, err)
	return s
}

func TestACustomerWithNoLimitIsToldOfNoneButCanBeBlocked(t *testing.T) {
	s := newSubscriber(t, "unlimited")
	assert.Equal(t, map[int]int{200: 500}, together(500, s, acme))
	assert.Empty(t, serve(s, acme()).Header())
	require.NoError(t, s.free.Block(t.Context(), "acme", time.Hour))
	assert.Equal(t, 429, serve(s, acme()).Code)
}

func TestADeniedCustomerIsNotInvitedToRetry(t *testing.T) {
	res := serve(newSubscriber(t, "suspended"), acme())
	assert.Equal(t, 403, res.Code)
	assert.Empty(t, res.Header().Get("Retry-After"))
}

func TestAFailedLookUpNeitherLocksOutNorFreesAPayingCustomer(t *testing.T) {
	for plan, err := range map[string]error{"": errors.New("the database is down"), "a plan that is not deployed yet": nil} {
		synctest.Test(t, func(t *testing.T) {
			s := newSubscriber(t, "pro")
			assert.Equal(t, map[int]int{200: 500}, together(500, s, acme))
			s.plan, s.err = plan, err
			assert.Equal(t, map[int]int{200: 60, 429: 1}, together(61, s, acme))

			s.plan, s.err = "free", nil
			assert.Equal(t, "86400", serve(s, acme()).Header().Get("Retry-After"), "which is why the free plan is no fallback")
			s.plan = "pro"
			assert.Equal(t, "49499", serve(s, acme()).Header().Get("X-RateLimit-Remaining"))
		})
	}
}
