package redisstore_test

import (
	"context"
	"net"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// These tests hold the store to what the user has set up on the client.

// onScripts calls see for each script that passes a client's hooks.
func onScripts(client *redis.Client, see func(ctx context.Context, script redis.Cmder, batchSize int)) {
	client.AddHook(testredis.PipelineHook(func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		for _, cmd := range cmds {
			if strings.HasPrefix(cmd.Name(), "eval") {
				see(ctx, cmd, len(cmds))
			}
		}
		return next(ctx, cmds)
	}))
}

func TestEveryScriptPassesTheHooks(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	client := server.Client(t)
	var seen atomic.Int64
	onScripts(client, func(_ context.Context, script redis.Cmder, _ int) {
		seen.Add(1)
		for i, word := range script.Args()[3:] {
			if name, ok := word.(string); ok {
				script.Args()[3+i] = "tenant:" + name
			}
		}
	})
	l := hourly(client, longTimeout)
	for i := range int64(200) {
		require.Equal(t, 999-i, allow(t, l, "a").Remaining)
	}
	assert.EqualValues(t, 201, seen.Load(), "one more loads the script")
	assert.Equal(t, []string{"tenant:" + counterKey("a", hourlyCounter)}, server.Client(t).Keys(t.Context(), "*").Val())
}

type spanKey struct{}

func TestOnlyABatchOfOneCallHasItsContextsValues(t *testing.T) {
	t.Parallel()
	client := testredis.Start(t).Client(t)
	var shared atomic.Int64
	onScripts(client, func(ctx context.Context, script redis.Cmder, batchSize int) {
		_, hasDeadline := ctx.Deadline()
		assert.False(t, hasDeadline || ctx.Done() != nil, "the caller's deadline must not cut a connection short")
		if span, _ := ctx.Value(spanKey{}).(string); batchSize == 1 {
			assert.Equal(t, counterKey(span, hourlyCounter), script.Args()[3])
		} else {
			assert.Empty(t, span)
			shared.Add(1)
		}
	})
	l := hourly(client, longTimeout)
	ask := func(i int) {
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), spanKey{}, strconv.Itoa(i)), longTimeout)
		defer cancel()
		_, err := l.Allow(ctx, strconv.Itoa(i))
		assert.NoError(t, err)
	}
	for i := range 200 {
		ask(i)
	}
	require.Zero(t, shared.Load())
	together(500, ask)
	assert.Positive(t, shared.Load())
}

// Gin's and fasthttp's contexts serve another request once the handler has returned.
func TestBatchDoesNotReadAContextThatItsCallerHasBack(t *testing.T) {
	t.Parallel()
	client, returned, span := testredis.Start(t).Client(t), make(chan struct{}), make(chan any)
	ctx, hangUp := context.WithCancel(context.WithValue(t.Context(), spanKey{}, "span"))
	onScripts(client, func(ctx context.Context, _ redis.Cmder, _ int) {
		hangUp()
		<-returned
		span <- ctx.Value(spanKey{})
	})
	_, err := hourly(client, longTimeout).Allow(ctx, "a")
	require.ErrorIs(t, err, context.Canceled)
	close(returned)
	assert.Nil(t, <-span)
}

func TestHookThatFailsIsAnOutage(t *testing.T) {
	t.Parallel()
	client := testredis.Start(t).Client(t)
	client.AddHook(testredis.PipelineHook(func(context.Context, []redis.Cmder, redis.ProcessPipelineHook) error {
		return context.DeadlineExceeded
	}))
	assert.ErrorContains(t, fails(t, hourly(client, longTimeout), "a"), "deadline exceeded")
}

// withPipelinePool sets the size of the pool for pipelines, on the versions of go-redis that have one.
func withPipelinePool(opts *redis.Options, size int64) *redis.Options {
	if field := reflect.ValueOf(opts).Elem().FieldByName("PipelinePoolSize"); field.IsValid() {
		field.SetInt(size)
	}
	return opts
}

// smallPool returns the options of a client that may have four connections.
func smallPool(addr string) *redis.Options {
	return withPipelinePool(&redis.Options{Addr: addr, MaxActiveConns: 4, PoolSize: 20}, -1)
}

func TestKeepsToThePoolsBounds(t *testing.T) {
	t.Parallel()
	proxy := testredis.NewProxy(t, testredis.Start(t))
	proxy.Lag(3 * ms)
	client := dial(t, smallPool(proxy.Addr))
	var underWay atomic.Int64
	client.AddHook(testredis.PipelineHook(func(ctx context.Context, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
		if cmds[0].Name() == "evalsha" {
			defer underWay.Add(-1)
			assert.LessOrEqual(t, underWay.Add(1), int64(4))
		}
		return next(ctx, cmds)
	}))
	l := hourly(client, longTimeout)
	together(16, func(i int) {
		for range 50 {
			allowInGoroutine(t, l, strconv.Itoa(max(i, 4))) // Most keys have one caller, and one has five.
		}
	})
	assert.EqualValues(t, 749, allow(t, l, "4").Remaining)
}

func TestWaitsForAPoolThatTheServiceHasFilled(t *testing.T) {
	t.Parallel()
	client := dial(t, smallPool(testredis.Start(t).Addr))
	var held []*redis.Conn
	for i := range 4 {
		held = append(held, client.Conn())
		require.NoError(t, held[i].Ping(t.Context()).Err())
	}
	assert.ErrorContains(t, fails(t, hourly(client, time.Second), "a"), "pool exhausted")
	time.AfterFunc(50*ms, func() { assert.NoError(t, held[0].Close()) })
	assert.EqualValues(t, 999, allow(t, hourly(client, longTimeout), "a").Remaining)
}

// Sentinel's dialer subscribes anew if it is called after Close, and nothing ends that.
func TestOnlyTheClientDialsThroughSentinel(t *testing.T) {
	t.Parallel()
	master, client := testredis.Sentinel(t)
	var direct, hooked atomic.Int64
	dialer := client.Options().Dialer
	client.Options().Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		direct.Add(1)
		return dialer(ctx, network, addr)
	}
	client.AddHook(dialCounter{count: &hooked})
	require.NoError(t, master.Freeze())
	l := hourly(client, shortTimeout)
	together(4, func(i int) {
		time.Sleep(time.Duration(i) * 10 * ms)
		_, err := l.Allow(t.Context(), strconv.Itoa(i))
		assert.ErrorIs(t, err, core.ErrUnavailable)
	})
	assert.Positive(t, direct.Load())
	assert.LessOrEqual(t, direct.Load(), hooked.Load())
}

type dialCounter struct {
	testredis.PipelineHook
	count *atomic.Int64
}

func (c dialCounter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		c.count.Add(1)
		return next(ctx, network, addr)
	}
}

func (dialCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestClosingTheClientUnderAbandonedCallsLeavesNothing(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		server := testredis.Start(t)
		before := runtime.NumGoroutine()
		for round := range 5 {
			client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1})
			l := strict(open(client), everyKind()...)
			together(64, func(i int) { allowInGoroutine(t, l, strconv.Itoa(i)) })
			require.NoError(t, server.Freeze())
			together(300, func(i int) { hangUp(t, l, strconv.Itoa(i%20)) })
			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, client.Close()) })
			if round == 0 {
				wg.Wait() // Close must not wait for the server.
			}
			require.NoError(t, server.Thaw())
			wg.Wait()
			_, err := l.Allow(t.Context(), "a")
			assert.ErrorIs(t, err, core.ErrUnavailable)
		}
		testredis.Await(t, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= before })
	})
}
