package redisstore_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// The timeout leaves no time for a second round trip, nor for a new connection.
func TestCallTakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	const lag = 600 * time.Millisecond
	s := newSite(t, lag, redisstore.Config{Timeout: stretch}, core.FailLocal, core.FixedWindow(1000, time.Hour))
	for name, key := range map[string]func(int) string{"a key each": strconv.Itoa, "one key": func(int) string { return "all" }} {
		var got tally
		together(8, func(i int) {
			time.Sleep(time.Duration(i) * lag / 16)
			for range 2 {
				got.add(s.admit(key(i), 1))
			}
		})
		assert.Equal(t, "16 admitted, 0 degraded, 0 failed", got.String(), name)
	}
}

func TestNoScriptServesManyCallers(t *testing.T) {
	server, clock := testredis.Start(t), testclock.New(time.Unix(1700000000, 0))
	var logs []core.Limit
	for i := range 8 {
		logs = append(logs, core.SlidingWindow(1e6, time.Minute).Named(strconv.Itoa(i)))
	}
	l := strict(redisstore.New(server.Client(t), redisstore.Config{Timeout: patient, Now: clock.Now}), logs...)
	for range 61 {
		clock.Advance(time.Second)
		allow(t, l, "a")
	}
	before, _, err := server.Scripts()
	require.NoError(t, err)
	together(256, func(int) { allow(t, l, "a") })
	after, _, err := server.Scripts()
	require.NoError(t, err)
	assert.Equal(t, 256, after-before, "so each is as short as one step")
}

// withOneConnection returns a limiter whose only trip is held up until thaw.
func withOneConnection(t *testing.T) (l *core.Limiter, server *testredis.Server, thaw func()) {
	server = testredis.Start(t)
	l = hourly(testredis.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, ReadTimeout: -1})), patient)
	allow(t, l, "warm")
	require.NoError(t, server.Freeze())
	hangUp(t, l, "holds the connection")
	return l, server, func() { require.NoError(t, server.Thaw()) }
}

func hangUp(t *testing.T, l *core.Limiter, key string) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := l.Allow(ctx, key)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAbandonedCallsAreNotSent(t *testing.T) {
	l, server, thaw := withOneConnection(t)
	before := make(chan core.Decision)
	go func() { before <- allowAside(t, l, "before") }()
	time.Sleep(far)
	together(50, func(i int) { hangUp(t, l, strconv.Itoa(i)) })
	thaw()
	allow(t, l, "after")
	<-before
	scripts, _, err := server.Scripts()
	require.NoError(t, err)
	assert.Equal(t, 2+1+2, scripts, "two to warm up and load the script, one held, and two that waited")
}

func TestCallAbandonedWhileConnectingIsNotCounted(t *testing.T) {
	server := testredis.Start(t)
	l := hourly(server.Client(t), patient)
	allow(t, hourly(server.Client(t), patient), "loads the script")
	require.NoError(t, server.Freeze())
	hangUp(t, l, "a")
	require.NoError(t, server.Thaw())
	testredis.Await(t, "its trip is over", func() bool {
		scripts, _, _ := server.Scripts()
		return scripts == 3
	})
	assert.EqualValues(t, 999, allow(t, l, "a").Remaining)
}

func TestQueueIsBounded(t *testing.T) {
	l, _, _ := withOneConnection(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var turnedAway atomic.Int64
	together(16_384+100, func(i int) {
		if _, err := l.Allow(ctx, strconv.Itoa(i)); err != nil && strings.Contains(err.Error(), "too many calls") {
			if turnedAway.Add(1) == 100 {
				cancel()
			}
		}
	})
	assert.EqualValues(t, 100, turnedAway.Load())
}

// A burst sends all of a track's trips off at once, unless they are spaced.
func TestManyCallersOfOneKeyTakeLittleMoreThanARoundTrip(t *testing.T) {
	t.Parallel()
	s := newSite(t, 600*time.Millisecond, redisstore.Config{Timeout: stretch}, core.FailOpen, core.FixedWindow(1000, time.Hour))
	var got tally
	together(32, func(i int) {
		time.Sleep(time.Duration(i) * time.Millisecond)
		for range 3 {
			got.add(s.admit("all", 1))
		}
	})
	assert.Equal(t, "96 admitted, 0 degraded, 0 failed", got.String())
}

func TestBurstAtADistanceGetsOnlyItsLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, 550*time.Millisecond, redisstore.Config{Timeout: stretch}, core.FailOpen, core.FixedWindow(100, time.Hour))
	var got tally
	together(1000, func(int) { got.add(s.admit("a", 1)) })
	assert.Zero(t, got.degraded.Load())
	assert.LessOrEqual(t, got.admitted.Load(), int64(100))
}

func TestServerThatIsAlwaysLateIsAnOutageForABusyKeyToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*time.Millisecond, redisstore.Config{Timeout: brisk}, core.FailOpen, core.FixedWindow(1e9, time.Hour))
	together(64, func(i int) { _, _ = s.admit(strconv.Itoa(i%16), 1) }) // opens connections
	s.proxy.Lag(brisk + brisk/2)
	var got tally
	together(32, func(i int) {
		for range 5 {
			time.Sleep(time.Duration(i) * 3 * time.Millisecond)
			got.add(s.admit("busy", 1))
		}
	})
	assert.Zero(t, got.failed.Load())
	assert.Positive(t, got.degraded.Load())
}
