package recipes

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func limiterOn(t *testing.T, options *redis.Options, timeout time.Duration) *core.Limiter {
	store := redisstore.New(testredis.Closing(t, redis.NewClient(options)), redisstore.Config{Timeout: timeout})
	return core.MustNew(core.Config{Name: "api", Store: store, Limits: []core.Limit{core.TokenBucket(100, time.Minute)}})
}

func TestTheStartUpCheckNamesWhatIsWrong(t *testing.T) {
	check := func(options *redis.Options) error {
		return checkStore(t.Context(), limiterOn(t, options, 10*time.Second), 0)
	}
	server := testredis.Start(t)
	admin := server.Client(t)
	require.NoError(t, check(&redis.Options{Addr: server.Addr}))
	assert.Zero(t, admin.DBSize(t.Context()).Val(), "it leaves nothing behind")

	assert.ErrorContains(t, check(&redis.Options{Addr: server.Addr, Username: "nobody", Password: "wrong"}), "WRONGPASS")
	for _, command := range []string{"evalsha", "time", "mget", "set", "del"} {
		require.NoError(t, admin.Do(t.Context(), "ACL", "SETUSER", command, "on", ">secret", "~*", "+@all", "-"+command).Err())
		err := check(&redis.Options{Addr: server.Addr, Username: command, Password: "secret"})
		assert.ErrorIs(t, err, core.ErrUnavailable, "without %s", command)
	}
	require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	assert.ErrorContains(t, check(&redis.Options{Addr: server.Addr}), "OOM")
	server.Kill()
	assert.ErrorContains(t, check(&redis.Options{Addr: server.Addr}), "refused")
}

func TestTheStartUpCheckWaitsForASlowFirstConnection(t *testing.T) {
	limiter := limiterOn(t, &redis.Options{
		Addr: testredis.Start(t).Addr,
		OnConnect: func(context.Context, *redis.Conn) error {
			time.Sleep(300 * time.Millisecond)
			return nil
		},
	}, 100*time.Millisecond)
	assert.NoError(t, checkStore(t.Context(), limiter, time.Minute))
}
