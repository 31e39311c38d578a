package redisstore_test

import (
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
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// patient is a timeout that a busy machine does not reach.
const patient = 20 * time.Second

// strict is a limiter that does not hide its store's failures.
func strict(store core.Store, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Name: "api", Limits: limits, Store: store, OnStoreError: core.FailClosed})
}

func open(client redis.UniversalClient) *redisstore.Store {
	return redisstore.New(client, redisstore.Config{Timeout: patient})
}

func allow(t *testing.T, l *core.Limiter, key string) core.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key)
	require.NoError(t, err)
	return d
}

// allowAside is allow for a goroutine other than the test's.
func allowAside(t *testing.T, l *core.Limiter, key string) core.Decision {
	d, err := l.Allow(t.Context(), key)
	assert.NoError(t, err)
	return d
}

func TestTopologies(t *testing.T) {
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
			connect := start(t)
			client := connect()
			var cases atomic.Int64
			storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store {
				prefix := "{}" + strconv.FormatInt(cases.Add(1), 10) // braces must do no harm
				return redisstore.New(client, redisstore.Config{Prefix: prefix, Now: now, Timeout: patient})
			})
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
	client, runs := testredis.Start(t).Client(t), 0
	seeded.Check(t, 300, func(t *rapid.T) {
		runs++
		timeline := model.Timelines().Draw(t, "timeline")
		inMemory := model.Play(t, timeline, func(now func() time.Time) core.Store {
			return core.NewMemoryStore(core.MemoryConfig{Now: now})
		})
		require.Equal(t, inMemory, model.Play(t, timeline, func(now func() time.Time) core.Store {
			return redisstore.New(client, redisstore.Config{Prefix: strconv.Itoa(runs), Now: now, Timeout: patient})
		}))
	})
}
