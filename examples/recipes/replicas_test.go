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
		Name:     "api",
		Limits:   []core.Limit{core.TokenBucket(100, time.Minute), core.InFlight(5)},
		Store:    redisstore.New(client, redisstore.Config{}),
		Replicas: 3, // while Redis is down, each replica enforces a third
	})
	limit := nethttp.New(limiter)
	t.Cleanup(func() { _ = client.Close() })
	return limit(nothing)
}

func TestReplicasShareABudgetAndSplitItInAnOutage(t *testing.T) {
	server := testredis.Start(t)
	a, b := replica(t, server.Addr), replica(t, server.Addr)
	// ask repeats a request that a busy machine has made too late for Redis.
	ask := func(h http.Handler, limit string) (header http.Header) {
		require.Eventually(t, func() bool {
			header = serve(h, from("198.51.100.7", "")).Header()
			return header.Get("X-RateLimit-Limit") == limit
		}, 5*time.Second, time.Millisecond)
		return header
	}

	for range 60 {
		ask(a, "100")
	}
	assert.Regexp(t, `^[1-7]\d$`, ask(b, "100").Get("X-RateLimit-Remaining"), "39, and what has refilled meanwhile")
	server.Kill()
	assert.Equal(t, "33", ask(b, "34").Get("X-RateLimit-Remaining"))
}
