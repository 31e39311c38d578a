package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// plenty is a quota that no run uses up, and whose counters outlive the run.
var plenty = quota{10_000, 100 * day}

// redisNear counts decisions on loopback, with default client options.
func (b bench) redisNear() {
	t := newTable("Decisions a second, Redis on loopback")
	withRedis(func(server *testredis.Server) {
		contenders := b.choose(append(redisContenders(single(server.Addr, 0)), withFallback(single(server.Addr, 0))))
		for _, c := range contenders {
			strict := c.open(quota{1, day})
			for _, want := range []bool{true, false} {
				timed(c.name, 1, 1, want, func(int) bool { return strict.allow("strict") })
			}
		}
		b.throughput(t, "64 callers", contenders, server, 64, 1000)
		b.throughput(t, "1 caller", contenders, nil, 1, 10_000)
		b.busyLog(t, server)
	})
	withCluster(func(addrs []string) {
		connect := func() redis.UniversalClient { return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}) }
		b.throughput(t, "64 callers, Cluster of 3", b.choose(redisContenders(connect)), nil, 64, 500)
	})
	t.print()
}

// throughput fills a column with decisions a second over 10,000 keys. Given the
// server, it fills another with that server's time for each.
func (b bench) throughput(t *table, column string, contenders []contender, server *testredis.Server, callers, calls int) {
	visited := newKeys(10_000, 2)
	var entries []entry
	for _, c := range contenders {
		l := c.open(plenty)
		warm(l, callers)
		entries = append(entries, entry{c.name, func() []float64 {
			before := scriptTime(server)
			each := timed(c.name, callers, calls, true, func(i int) bool { return l.allow(visited.cycle(i)) })[0]
			return []float64{1e9 / each, (scriptTime(server) - before).Seconds() * 1e6 / float64(callers*calls)}
		}})
	}
	medians := b.medians(entries)
	for _, e := range entries {
		t.set(e.name, column, "%.0f", medians[e.name][0])
		if server != nil {
			t.set(e.name, "µs of Redis each", "%.1f", medians[e.name][1])
		}
	}
}

// busyLog times the server on a sliding window that has all its entries.
func (b bench) busyLog(t *table, server *testredis.Server) {
	const name, calls = "Sluice, full sliding log", 5000
	if !b.only.MatchString(name) {
		return
	}
	var clock atomic.Int64 // each call comes a slot after the last
	l := sluiceLimiter(core.Config{
		Name: "log", Limits: []core.Limit{core.SlidingWindow(1000, time.Minute)}, OnStoreError: core.FailClosed,
		Store: redisstore.New(single(server.Addr, 0)(), redisstore.Config{Now: func() time.Time { return time.Unix(clock.Add(1), 0) }}),
	})
	t.set(name, "µs of Redis each", "%.1f", b.medians([]entry{{name, func() []float64 {
		before := scriptTime(server)
		timed(name, 1, calls, true, func(int) bool { return l.allow("busy") })
		return []float64{(scriptTime(server) - before).Seconds() * 1e6 / calls}
	}}})[name][0])
}

// redisFar measures calls through a proxy that delays them.
func (b bench) redisFar() {
	t := newTable("Redis at a distance")
	withRedis(func(server *testredis.Server) {
		for _, c := range []struct {
			lag            time.Duration
			callers, calls int
		}{{time.Millisecond, 1, 200}, {5 * time.Millisecond, 8, 20}, {30 * time.Millisecond, 8, 20}} {
			atDistance(server, c.lag, func(addr string) {
				column := fmt.Sprintf("%v away, %d at a time: median, ms", c.lag, c.callers)
				b.latency(t, column, b.choose(redisContenders(single(addr, 0))), c.callers, c.calls)
			})
		}
		atDistance(server, 5*time.Millisecond, func(addr string) {
			b.throughput(t, "5ms away, 256 callers, pool of 256: decisions a second", b.choose(redisContenders(single(addr, 256))), nil, 256, 100)
			b.oneBusyKey(t, b.choose(redisContenders(single(addr, 0))))
		})
	})
	t.print()
}

// oneBusyKey has a thousand callers ask for one key that always has room.
func (b bench) oneBusyKey(t *table, contenders []contender) {
	var entries []entry
	for _, c := range contenders {
		l := c.open(quota{100 * million, 100 * day})
		warm(l, 16)
		entries = append(entries, entry{c.name, func() []float64 {
			return sustain(1000, time.Second, func(int64) bool { return l.allow("busy") })
		}})
	}
	medians := b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "5ms away, 1,000 callers on one key: decisions a second", "%.0f", medians[e.name][0])
		t.set(e.name, "Of those calls, % without a decision", "%.2f", medians[e.name][1])
	}
}

func (b bench) latency(t *table, column string, contenders []contender, callers, calls int) {
	var entries []entry
	for _, c := range contenders {
		l := c.open(plenty)
		warm(l, callers)
		entries = append(entries, entry{c.name, func() []float64 {
			times := make([]time.Duration, callers*calls)
			timed(c.name, callers, calls, true, func(i int) bool {
				time.Sleep(time.Duration(i*7919%2000) * time.Microsecond) // so that the callers do not keep in step
				start := time.Now()
				defer func() { times[i] = time.Since(start) }()
				return l.allow(strconv.Itoa(i))
			})
			return []float64{percentile(times, 50)}
		}})
	}
	medians := b.medians(entries)
	for _, e := range entries {
		t.set(e.name, column, "%.2f", medians[e.name][0])
	}
}

// warm opens a contender's connections, which is not what is being timed.
func warm(l limiter, callers int) {
	timed("warming up", callers, 10, true, func(i int) bool {
		l.allow("warm" + strconv.Itoa(i))
		return true
	})
}

// percentile returns milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return times[(len(times)-1)*percent/100].Seconds() * 1e3
}

func scriptTime(server *testredis.Server) time.Duration {
	if server == nil {
		return 0
	}
	_, took, err := server.Scripts()
	check(err)
	return took
}

// single connects to one server. A poolSize of 0 is the default.
func single(addr string, poolSize int) func() redis.UniversalClient {
	return func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: addr, PoolSize: poolSize}) }
}

func redisContenders(connect func() redis.UniversalClient) []contender {
	return []contender{
		{"Sluice", func(q quota) limiter {
			return sluiceLimiter(core.Config{
				Name: "bench", Limits: []core.Limit{q.tokenBucket()}, OnStoreError: core.FailClosed,
				Store: redisstore.New(connect(), redisstore.Config{}),
			})
		}},
		{"ulule/limiter", func(q quota) limiter {
			return ululeLimiter(ulule.New(must(ululeredis.NewStore(connect())), ulule.Rate{Limit: int64(q.n), Period: q.per}))
		}},
		{"redis_rate", func(q quota) limiter {
			l := redis_rate.NewLimiter(connect())
			return limiter{allow: func(key string) bool {
				result, err := l.Allow(context.Background(), key, redis_rate.Limit{Rate: q.n, Burst: q.n, Period: q.per})
				return err == nil && result.Allowed == 1
			}}
		}},
	}
}

// withFallback also keeps a snapshot of each answer, as the default mode does. A degraded decision counts as none.
func withFallback(connect func() redis.UniversalClient) contender {
	return contender{"Sluice, FailLocal", func(q quota) limiter {
		l := core.MustNew(core.Config{Name: "local", Limits: []core.Limit{q.tokenBucket()}, Store: redisstore.New(connect(), redisstore.Config{})})
		return limiter{allow: func(key string) bool {
			d, err := l.Allow(context.Background(), key)
			return err == nil && d.Allowed && !d.Degraded
		}}
	}}
}
