package redisstore_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// fails requires a call to fail, without waiting for the client.
func fails(t *testing.T, l *core.Limiter, key string) error {
	t.Helper()
	start := time.Now()
	_, err := l.Allow(t.Context(), key)
	require.ErrorIs(t, err, core.ErrUnavailable)
	require.NotErrorIs(t, err, context.DeadlineExceeded, "the caller had no deadline")
	require.Less(t, time.Since(start), 3*time.Second)
	return err
}

func opens(t *testing.T, l *core.Limiter, key string) {
	t.Helper()
	testredis.Await(t, "calls fail at once", func() bool { return strings.Contains(fails(t, l, key).Error(), "not tried") })
}

func recovers(t *testing.T, l *core.Limiter, key string) (d core.Decision) {
	t.Helper()
	testredis.Await(t, "a probe succeeds", func() bool {
		var err error
		d, err = l.Allow(t.Context(), key)
		return err == nil
	})
	return d
}

func TestStartsWhileDownAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	l := hourly(server.Client(t), shortTimeout)
	for range 2 {
		server.Kill()
		opens(t, l, "a")
		_, err := l.Usage(t.Context(), "a")
		assert.ErrorIs(t, err, core.ErrUnavailable)
		assert.ErrorIs(t, l.Reset(t.Context(), "a"), core.ErrUnavailable)
		require.NoError(t, server.Restart())
		recovers(t, l, "a")
		assert.EqualValues(t, 999, allow(t, l, "b").Remaining)
	}
}

func TestFrozenServerPilesNothingUp(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		server := testredis.Start(t)
		l := hourly(dial(t, &redis.Options{Addr: server.Addr, ReadTimeout: -1}), 20*time.Millisecond)
		recovers(t, l, "a")
		before := runtime.NumGoroutine()
		require.NoError(t, server.Freeze())
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for range 100 {
					_, err := l.Allow(t.Context(), "b")
					assert.ErrorIs(t, err, core.ErrUnavailable)
					time.Sleep(time.Millisecond)
				}
			})
		}
		wg.Wait()
		opens(t, l, "b")
		testredis.Await(t, "few goroutines are left", func() bool { return runtime.NumGoroutine() <= before+20 })
		require.NoError(t, server.Thaw())
		assert.Greater(t, recovers(t, l, "a").Remaining, int64(990), "the counter survived")
		assert.Greater(t, recovers(t, l, "b").Remaining, int64(500), "calls that failed at once were sent after all")
	})
}

func TestLostReplyCountsOnce(t *testing.T) {
	t.Parallel()
	proxy := testredis.NewProxy(t, testredis.Start(t))
	for name, client := range map[string]redis.UniversalClient{
		"single": redis.NewClient(&redis.Options{Addr: proxy.Addr}),
		"ring":   redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": proxy.Addr}, HeartbeatFrequency: time.Hour}),
		"cluster": redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: proxy.Addr}}}}, nil
		}}),
	} {
		l := hourly(testredis.Closing(t, client), longTimeout)
		ticket, err := l.Reserve(t.Context(), name, 10)
		require.NoError(t, err)
		time.Sleep(100 * time.Millisecond) // for the client's own first calls
		proxy.DropNextReply()
		_ = fails(t, l, name)
		assert.EqualValues(t, 988, allow(t, l, name).Remaining, name)

		proxy.DropNextReply()
		require.ErrorIs(t, ticket.Settle(t.Context(), 5), core.ErrUnavailable)
		require.NoError(t, ticket.Settle(t.Context(), 5))
		assert.EqualValues(t, 992, allow(t, l, name).Remaining, name)
	}
}

func TestScriptFlush(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	admin := server.Client(t)
	ring := testredis.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}}))
	for key, l := range map[string]*core.Limiter{"batch": hourly(admin, longTimeout), "pipeline": hourly(ring, longTimeout)} {
		for round := range 3 {
			require.NoError(t, admin.ScriptFlush(t.Context()).Err())
			var wg sync.WaitGroup
			for range 19 {
				wg.Go(func() {
					_, err := l.Allow(t.Context(), key)
					assert.NoError(t, err)
				})
			}
			wg.Wait()
			assert.EqualValues(t, 1000-20*(round+1), allow(t, l, key).Remaining)
		}
	}
}

func TestServerErrorsSpendNothing(t *testing.T) {
	t.Parallel()
	for want, commands := range map[string][2][]any{
		"OOM":        {{"config", "set", "maxmemory", "1"}, {"config", "set", "maxmemory", "0"}},
		"Config.Now": {{"acl", "setuser", "default", "-time"}, {"acl", "setuser", "default", "+time"}},
		"NOPERM":     {{"acl", "setuser", "default", "-evalsha"}, {"acl", "setuser", "default", "+evalsha"}},
		"key":        {{"acl", "setuser", "default", "resetkeys"}, {"acl", "setuser", "default", "allkeys"}},
		"ERR":        {{"acl", "setuser", "default", "-set"}, {"acl", "setuser", "default", "+set"}},
		"NOREPLICAS": {{"config", "set", "min-replicas-to-write", "1"}, {"config", "set", "min-replicas-to-write", "0"}},
		"READONLY":   {{"replicaof", "127.0.0.1", "0"}, {"replicaof", "no", "one"}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			client := testredis.Start(t).Client(t)
			l := hourly(client, longTimeout)
			ticket, err := l.Reserve(t.Context(), "a", 1)
			require.NoError(t, err)
			require.NoError(t, client.Do(t.Context(), commands[0]...).Err())
			assert.ErrorContains(t, fails(t, l, "a"), want)
			require.ErrorIs(t, ticket.Settle(t.Context(), 10), core.ErrUnavailable)
			require.NoError(t, client.Do(t.Context(), commands[1]...).Err())
			require.NoError(t, ticket.Settle(t.Context(), 10), "it certainly did not run, so it can be repeated")
			assert.EqualValues(t, 989, allow(t, l, "a").Remaining)
		})
	}
}

// A step writes its last counter first. Here that is a SET, and the DEL after it is refused.
func TestStepThatIsHalfDoneIsNotRepeated(t *testing.T) {
	t.Parallel()
	client := testredis.Start(t).Client(t)
	l := strict(open(client), core.FixedWindow(100, time.Minute), core.FixedWindow(100, time.Hour))
	ticket, err := l.Reserve(t.Context(), "a", 10)
	require.NoError(t, err)
	allow(t, strict(open(client), core.FixedWindow(100, time.Hour)), "a")
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "default", "-del").Err())
	require.ErrorContains(t, ticket.Settle(t.Context(), 0), "half done")
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "default", "+del").Err())
	require.NoError(t, ticket.Settle(t.Context(), 0))
	usage, err := l.Usage(t.Context(), "a")
	require.NoError(t, err)
	assert.EqualValues(t, 1, usage[1].Used, "a second refund would have freed another request's unit")
}

func TestRefusalsDoNotEndTheOutageOfAFullServer(t *testing.T) {
	t.Parallel()
	client := testredis.Start(t).Client(t)
	l := strict(open(client), core.FixedWindow(1, time.Hour))
	allow(t, l, "used up")
	var log strings.Builder
	opts := core.AdmitOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	for lines, maxMemory := range []string{"1", "0"} {
		require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", maxMemory).Err())
		for _, key := range []string{"a", "used up", "b", "used up", "c"} {
			_, _ = l.Admit(t.Context(), key, 1, opts)
		}
		assert.Equal(t, lines+1, strings.Count(log.String(), "\n"), log.String())
	}
}

func TestLoneCallerIsNotHeldByAFreeze(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	for _, readTimeout := range []time.Duration{0, -1, -2} {
		client := dial(t, &redis.Options{Addr: server.Addr, ReadTimeout: readTimeout})
		l := hourly(client, 0)
		recovers(t, l, "a")
		require.NoError(t, server.Freeze())
		opens(t, l, "a")
		require.NoError(t, server.Thaw())
		assert.False(t, client.Options().ContextTimeoutEnabled, "the user's client was changed")
	}
}

func TestClientsShorterTimeoutIsAnOutage(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	s := newService(dial(t, &redis.Options{Addr: server.Addr, ReadTimeout: shortTimeout}), redisstore.Config{Timeout: longTimeout}, core.FailOpen, core.FixedWindow(1, time.Hour)).warm(t)
	require.NoError(t, server.Freeze())
	assert.True(t, allow(t, s.Limiter, "a").Degraded)
}

func TestLoneCallerIsNotHeldByItsClientsCallbacks(t *testing.T) {
	t.Parallel()
	var hang sync.Mutex
	client := testredis.Closing(t, redis.NewClient(&redis.Options{
		Addr: testredis.Start(t).Addr, ConnMaxLifetime: 100 * time.Millisecond,
		CredentialsProvider: func() (string, string) {
			hang.Lock()
			defer hang.Unlock()
			return "", ""
		},
	}))
	l := hourly(client, 0)
	recovers(t, l, "a")
	hang.Lock()
	time.AfterFunc(4*time.Second, hang.Unlock)
	time.Sleep(300 * time.Millisecond)
	_ = fails(t, l, "a")
}

// tunnel is a connection without deadlines, as one through SSH is.
type tunnel struct{ net.Conn }

func (tunnel) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (tunnel) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

func TestConnectionsWithoutDeadlines(t *testing.T) {
	t.Parallel()
	l := hourly(testredis.Closing(t, redis.NewClient(&redis.Options{
		Addr: testredis.Start(t).Addr, ReadTimeout: -2, WriteTimeout: -2,
		Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := net.Dial(network, addr)
			return tunnel{conn}, err
		},
	})), longTimeout)
	for range 5 {
		_, err := l.Allow(context.Background(), "a")
		require.NoError(t, err)
	}
}

func TestLoading(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t, "key-load-delay 1000", "loading-process-events-interval-bytes 1024")
	client := server.Client(t)
	l := hourly(client, longTimeout)
	for i := range 2000 {
		allow(t, l, strconv.Itoa(i))
	}
	require.NoError(t, client.Save(t.Context()).Err())
	require.NoError(t, server.Restart())
	assert.ErrorContains(t, fails(t, l, "7"), "LOADING")
	assert.EqualValues(t, 998, recovers(t, l, "7").Remaining)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	master, client := testredis.Sentinel(t)
	l := hourly(client, time.Second)
	recovers(t, l, "warm")
	assert.EqualValues(t, 999, allow(t, l, "a").Remaining)
	// WAIT covers the writes of its own connection, and so all before them.
	require.NoError(t, client.Set(t.Context(), "fence", 1, 0).Err())
	require.EqualValues(t, 1, client.Wait(t.Context(), 1, longTimeout).Val())
	master.Kill()
	_ = fails(t, l, "b")
	recovers(t, l, "b")
	assert.EqualValues(t, 998, allow(t, l, "a").Remaining)
}

func TestOneClusterNodeLost(t *testing.T) {
	t.Parallel()
	nodes := testredis.Cluster(t, 3)
	client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(nodes)}))
	l := hourly(client, time.Second)
	recovers(t, l, "warm")
	owned := map[string]string{} // a key of each node
	for i := 0; len(owned) < len(nodes); i++ {
		require.Less(t, i, 100, "keys must spread over the slots")
		key := "{same}" + strconv.Itoa(i)
		allow(t, l, key)
		node, err := client.MasterForKey(t.Context(), counterKey(key, "1h:fixed:3600000000"))
		require.NoError(t, err)
		owned[node.Options().Addr] = key
	}
	var log strings.Builder
	opts := core.AdmitOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	for _, lose := range []func(){func() { require.NoError(t, nodes[0].Freeze()) }, nodes[0].Kill} {
		lose()
		for range 5 {
			for addr, key := range owned {
				_, err := l.Admit(t.Context(), key, 1, opts)
				assert.Equal(t, addr == nodes[0].Addr, err != nil, "%v", err)
			}
		}
	}
	assert.Equal(t, 1, strings.Count(log.String(), "\n"), "one outage, not one for each key:\n%s", &log)
}
