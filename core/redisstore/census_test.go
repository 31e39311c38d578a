package redisstore_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestReplicasCountThemselvesOnEveryKindOfServer(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"one server": func(t *testing.T) redis.UniversalClient { return testredis.Start(t).Client(t) },
		"Sentinel": func(t *testing.T) redis.UniversalClient {
			_, client := testredis.Sentinel(t)
			return client
		},
		"Cluster": func(t *testing.T) redis.UniversalClient {
			return testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testredis.Addrs(testredis.Cluster(t, 3))}))
		},
		"shards behind one address": func(t *testing.T) redis.UniversalClient { return testredis.Cluster(t, 1)[0].Client(t) },
		"Ring": func(t *testing.T) redis.UniversalClient {
			return testredis.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": testredis.Start(t).Addr, "b": testredis.Start(t).Addr}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, replicas := connect(t), []*service{}
			for range 3 {
				replicas = append(replicas, newService(client, redisstore.Config{Timeout: longTimeout}, core.FailLocal, monthly(90)))
			}
			awaitCount(t, 3, replicas...)
			name := fmt.Sprintf("sluice:v1:{%x}:#replicas:a:sliding:15000000", sha256.Sum256([]byte("api")))
			testredis.Await(t, "the name is as documented", func() bool { return client.Exists(t.Context(), name).Val() == 1 })
		})
	}
}

// counted makes a decision, and returns how many replicas the service then knows of.
func (s *service) counted(t *testing.T) int {
	allow(t, s.Limiter, "a")
	return (*s.stats.Load())().Replicas
}

// serveFor has each replica decide twice a second, and checks its count each time.
func serveFor(t *testing.T, d time.Duration, least, most int, replicas ...*service) {
	t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(500 * ms) {
		for _, s := range replicas {
			n := s.counted(t)
			require.True(t, least <= n && n <= most, "%d replicas after %v", n, time.Since(start))
		}
	}
}

func (sim simulation) services(n int) (replicas []*service) {
	for range n {
		replicas = append(replicas, sim.service(core.TokenBucket(1000, time.Second)))
	}
	return replicas
}

func TestCountFollowsAServiceThatScales(t *testing.T) {
	simulate(t, 20*ms, core.FailLocal, func(t *testing.T, sim simulation) {
		all := sim.services(5)
		require.Zero(t, sim.CensusScripts(), "New and Usage count nobody")
		serveFor(t, 1500*ms, 1, 3, all[:3]...)
		serveFor(t, time.Minute, 3, 3, all[:3]...)
		serveFor(t, 6*time.Second, 1, 5, all...)
		serveFor(t, time.Minute, 5, 5, all...)
		serveFor(t, 55*time.Second, 5, 5, all[:2]...)
		serveFor(t, 25*time.Second, 2, 5, all[:2]...)
		serveFor(t, time.Minute, 2, 2, all[:2]...)

		all[0].SetReplicas(4)
		assert.Equal(t, 4, all[0].counted(t), "a setting is the floor")
		all[0].SetReplicas(1)
		assert.Equal(t, 2, all[0].counted(t))
	})
}

func TestClosingTheClientEndsTheCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, tries := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"}), new(atomic.Int64)
		onScripts(client, func(_ context.Context, script redis.Cmder, _ int) {
			if testredis.IsCensus(script.Args()[3]) {
				tries.Add(1)
			}
		})
		require.NoError(t, client.Close())
		allow(t, newService(client, redisstore.Config{}, core.FailOpen, monthly(90)).Limiter, "a")
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, tries.Load())
	})
}

func TestOutagesDoNotLowerTheCount(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		var all []*service
		for range 5 { // Their rounds come at different times.
			all = append(all, sim.services(1)...)
			serveFor(t, time.Second, 1, 5, all...)
		}
		serveFor(t, 7*time.Second, 1, 5, all...)
		for _, up := range []time.Duration{2 * time.Second, 4 * time.Second, 3 * time.Second, 7 * time.Second, time.Minute} {
			sim.Kill()
			serveFor(t, 20*time.Second, 5, 5, all...)
			sim.Restart()
			serveFor(t, up, 5, 5, all...)
		}
		sim.Freeze()
		serveFor(t, 30*time.Second, 5, 5, all...)
		sim.Thaw()
		serveFor(t, time.Minute, 5, 5, all...)
	})
}

func TestReplicaThatDecidedOnceKnowsTheCountInAnOutage(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		all := sim.services(4)
		serveFor(t, ms, 1, 4, all...)
		time.Sleep(12 * time.Second)
		sim.Kill()
		serveFor(t, ms, 4, 4, all[0])
		sim.Restart()
		time.Sleep(time.Hour)
		sim.Kill()
		serveFor(t, ms, 4, 4, all[1:]...)
	})
}

func TestCountingCostsTwoCommandsInFiveSecondsAndEndsWhenIdle(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.services(1)[0]
		serveFor(t, 3*time.Second, 1, 1, s)
		census, others := sim.CensusScripts(), sim.Scripts()
		serveFor(t, 100*time.Second, 1, 1, s)
		assert.Equal(t, 40, sim.CensusScripts()-census)
		assert.Equal(t, 200, sim.Scripts()-others, "one for each decision")

		time.Sleep(70 * time.Second)
		batches := len(sim.Batches())
		time.Sleep(time.Hour)
		assert.Len(t, sim.Batches(), batches)
		serveFor(t, 2*time.Second, 1, 2, append(sim.services(1), s)...)
		assert.Equal(t, 2, s.counted(t), "it counts again once it is used")
	})
}

func TestServerThatAnswersTooLateCountsNoReplicaTwice(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.services(1)[0]
		s.counted(t)
		time.Sleep(3 * time.Second)
		sim.Lag(150 * ms)
		time.Sleep(10 * time.Second)
		sim.Lag(ms)
		serveFor(t, 30*time.Second, 1, 1, s)
	})
}
