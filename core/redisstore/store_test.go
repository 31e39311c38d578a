package redisstore_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/core/storetest"
	"github.com/sluice/sluice/internal/testkit/model"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestTopologies(t *testing.T) {
	t.Parallel()
	type connect func() redis.UniversalClient
	for name, start := range map[string]func(*testing.T) connect{
		"single": func(t *testing.T) connect {
			server := testredis.Start(t)
			return func() redis.UniversalClient { return server.Client(t) }
		},
		"sentinel": func(t *testing.T) connect {
			_, client := testredis.Sentinel(t)
			return func() redis.UniversalClient { return client }
		},
		"cluster": func(t *testing.T) connect {
			addrs := testredis.Addrs(testredis.Cluster(t, 3))
			return func() redis.UniversalClient {
				return testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, RouteRandomly: true}))
			}
		},
		"ring on RESP2": func(t *testing.T) connect {
			addrs := map[string]string{"a": testredis.Start(t).Addr, "b": testredis.Start(t).Addr}
			return func() redis.UniversalClient {
				return testredis.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: addrs, Protocol: 2}))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect := start(t)
			client := connect()
			var cases atomic.Int64
			newStore := func(_ *testing.T, now func() time.Time) core.Store {
				prefix := "{}" + strconv.FormatInt(cases.Add(1), 10) // braces must do no harm
				return redisstore.New(client, redisstore.Config{Prefix: prefix, Now: now, Timeout: longTimeout})
			}
			storetest.Run(t, newStore)
			t.Run("four replicas are admitted exactly the limit", func(t *testing.T) {
				var admitted [5]atomic.Int64
				var wg sync.WaitGroup
				for range 4 {
					l := strict(open(connect()), core.SlidingWindow(100, time.Hour), core.TokenBucket(150, 24*time.Hour))
					for range 16 {
						wg.Go(func() {
							for i := range 3 * len(admitted) {
								if d, err := l.Allow(t.Context(), strconv.Itoa(i%5)); assert.NoError(t, err) && d.Allowed {
									admitted[i%5].Add(1)
								}
							}
						})
					}
				}
				wg.Wait()
				for i := range admitted {
					assert.EqualValues(t, 100, admitted[i].Load())
				}
			})
		})
	}
}

func TestDecidesLikeMemory(t *testing.T) {
	t.Parallel()
	client, runs := testredis.Start(t).Client(t), 0
	seeded.Check(t, 300, func(t *rapid.T) {
		runs++
		timeline := model.Timelines().Draw(t, "timeline")
		inMemory := model.Play(t, timeline, func(now func() time.Time) core.Store {
			return core.NewMemoryStore(core.MemoryConfig{Now: now})
		})
		require.Equal(t, inMemory, model.Play(t, timeline, func(now func() time.Time) core.Store {
			return redisstore.New(client, redisstore.Config{Prefix: strconv.Itoa(runs), Now: now, Timeout: longTimeout})
		}))
	})
}

func TestNoScriptServesManyCallers(t *testing.T) {
	t.Parallel()
	server, clock := testredis.Start(t), testclock.New(time.Unix(1700000000, 0))
	var logs []core.Limit
	for i := range 8 {
		logs = append(logs, core.SlidingWindow(1e6, time.Minute).Named(strconv.Itoa(i)))
	}
	l := strict(redisstore.New(server.Client(t), redisstore.Config{Timeout: longTimeout, Now: clock.Now}).Uncounted("api"), logs...)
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

// The memory store never waits, so it has no reason to look at a context.
func TestContextThatHasEndedSpendsNothingOnRedisButDoesInMemory(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l := hourly(testredis.Start(t).Client(t), longTimeout)
	_, err := l.Allow(ctx, "a")
	assert.Equal(t, context.Canceled, err)
	assert.EqualValues(t, 999, allow(t, l, "a").Remaining)

	d, err := strict(core.NewMemoryStore(core.MemoryConfig{}), core.FixedWindow(1000, time.Hour)).Allow(ctx, "a")
	require.NoError(t, err)
	assert.EqualValues(t, 999, d.Remaining)
}
