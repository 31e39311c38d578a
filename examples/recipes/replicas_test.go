package recipes

import (
	"net/http"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
	"github.com/sluice/sluice/nethttp"
)

func replica(t *testing.T, redisAddr string) http.Handler {
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(100, time.Minute), core.InFlight(5)},
		Store:  redisstore.New(client, redisstore.Config{}),
	})
	limit := nethttp.New(limiter)
	t.Cleanup(func() { _ = client.Close() })
	return limit(nothing)
}

func TestReplicasShareABudgetThatAnOutageDoesNotRenew(t *testing.T) {
	server := testredis.Start(t)
	a, b := replica(t, server.Addr), replica(t, server.Addr)
	remaining := func(h http.Handler) string {
		return serve(h, from("198.51.100.7", "")).Header().Get("X-RateLimit-Remaining")
	}
	for range 60 {
		remaining(a)
	}
	// A busy machine can make a request too late for Redis. It is then decided here, and written back.
	require.Eventually(t, func() bool { return remaining(b) < "60" }, 5*time.Second, time.Millisecond)
	server.Kill()
	assert.Regexp(t, `^[1-6]?\d$`, remaining(b), "at most what was left, and what has refilled meanwhile")
}
