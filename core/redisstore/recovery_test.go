package redisstore_test

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/sleep"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// comesBack requires that within 2 s, callers all get ordinary decisions again, and then keep getting them.
func comesBack(t *testing.T, l *core.Limiter, callers int) {
	t.Helper()
	start := time.Now()
	for good := 0; good < 5; time.Sleep(10 * ms) {
		var failed atomic.Bool
		together(callers, func(i int) {
			if _, err := l.Allow(t.Context(), strconv.Itoa(i)); err != nil {
				failed.Store(true)
			}
		})
		if good++; failed.Load() {
			good = 0
			require.Less(t, time.Since(start), 2*time.Second)
		}
	}
}

// fill opens so many of a client's connections, in the pool that pipelines use.
func fill(t *testing.T, client *redis.Client, n int) {
	together(n, func(int) {
		pipeline := client.Pipeline()
		pipeline.Do(t.Context(), "xread", "block", 300, "streams", "nothing", "$")
		_, err := pipeline.Exec(t.Context())
		assert.ErrorIs(t, err, redis.Nil)
	})
}

func TestComesBackThoughConnectingTakesLongerThanTheTimeout(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		slowly := func(ctx context.Context) error { return sleep.For(ctx, 150*ms) }
		for name, opts := range map[string]*redis.Options{
			"credentials": {CredentialsProviderContext: func(ctx context.Context) (string, string, error) { return "", "", slowly(ctx) }},
			"OnConnect":   {OnConnect: func(ctx context.Context, _ *redis.Conn) error { return slowly(ctx) }, ContextTimeoutEnabled: true},
			"dialling": {Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
				if err := slowly(ctx); err != nil {
					return nil, err
				}
				return net.Dial(network, addr)
			}},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				server := testredis.Start(t)
				opts.Addr = server.Addr
				l := hourly(dial(t, opts), 0)
				comesBack(t, l, 1)
				require.NoError(t, server.Client(t).ClientKillByFilter(t.Context(), "type", "normal").Err())
				comesBack(t, l, 16)
			})
		}
	})
}

func TestComesBackAfterAFailoverBehindOneAddress(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		for _, c := range []struct {
			lag, timeout time.Duration
		}{{0, longTimeout}, {20 * ms, 0}} {
			old, promoted := testredis.Start(t), testredis.Start(t)
			proxy := testredis.NewProxy(t, old)
			client := dial(t, &redis.Options{Addr: proxy.Addr, PoolSize: 20})
			l := hourly(client, c.timeout)
			recovers(t, l, "a")
			fill(t, client, 20)
			proxy.Lag(c.lag)
			require.NoError(t, old.Client(t).Do(t.Context(), "replicaof", "127.0.0.1", "0").Err())
			if proxy.Redirect(promoted.Addr); c.timeout == longTimeout {
				assert.EqualValues(t, 999, allow(t, l, "a").Remaining, "with time enough, not one decision is lost")
			}
			comesBack(t, l, 1)
		}
	})
}

func TestComesBackWhenTheAddressChangesOnlyAfterTheBreakerHasOpened(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		old := testredis.Start(t)
		proxy := testredis.NewProxy(t, old)
		client := dial(t, &redis.Options{Addr: proxy.Addr, PoolSize: 20})
		l := hourly(client, longTimeout)
		require.NoError(t, old.Client(t).Do(t.Context(), "replicaof", "127.0.0.1", "0").Err())
		opens(t, l, "a")
		fill(t, client, 20) // The service's own reads keep connections to the old primary open.
		proxy.Redirect(testredis.Start(t).Addr)
		time.Sleep(1100 * ms)
		assert.EqualValues(t, 999, allow(t, l, "a").Remaining, "the one call that the breaker lets through gets there")
	})
}

func TestFailoverDropsALargePoolAtOnce(t *testing.T) {
	t.Parallel()
	old := testredis.Start(t)
	proxy := testredis.NewProxy(t, old)
	client := dial(t, withPipelinePool(&redis.Options{Addr: proxy.Addr, PoolSize: 100}, 100))
	l := hourly(client, longTimeout)
	allow(t, l, "a")
	fill(t, client, 100)
	require.NoError(t, old.Client(t).Do(t.Context(), "replicaof", "127.0.0.1", "0").Err())
	proxy.Redirect(testredis.Start(t).Addr)
	assert.EqualValues(t, 999, allow(t, l, "a").Remaining)
}

func TestServerThatStaysReadOnlyIsNotFloodedWithConnections(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t, "replicaof 127.0.0.1 0")
	var dials atomic.Int64
	l := hourly(dial(t, &redis.Options{Addr: server.Addr, PoolSize: 320, OnConnect: func(context.Context, *redis.Conn) error {
		dials.Add(1)
		return nil
	}}), longTimeout)
	start := time.Now()
	together(16, func(i int) {
		for ; time.Since(start) < 1500*ms; time.Sleep(10 * ms) {
			_, err := l.Allow(t.Context(), strconv.Itoa(i))
			assert.ErrorContains(t, err, "READONLY")
		}
	})
	assert.Less(t, float64(dials.Load()), 80+25*time.Since(start).Seconds())
}

// opaque hides a connection's socket, as TLS does, so the client cannot see that it was closed.
type opaque struct{ net.Conn }

func TestComesBackAfterARestartThatTheClientCannotSee(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	client := dial(t, &redis.Options{Addr: server.Addr, PoolSize: 20, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return opaque{conn}, err
	}})
	l := hourly(client, longTimeout)
	fill(t, client, 20)
	require.NoError(t, server.Restart())
	_ = fails(t, l, "a")
	allow(t, l, "a")
}
