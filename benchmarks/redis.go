package main

import (
	"context"
	"os"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// redis counts decisions on a server of its own, with default client options.
func (b bench) redis() {
	dir := must(os.MkdirTemp("", "sluice-bench"))
	defer os.RemoveAll(dir)
	server := must(testredis.Launch(dir))
	defer server.Kill()
	connect := func() *redis.Client { return redis.NewClient(&redis.Options{Addr: server.Addr}) }

	visited := newKeys(10_000, 2)
	t := newTable("Decisions a second on Redis")
	for _, work := range []struct {
		name           string
		callers, calls int
	}{{"64 callers", 64, 1000}, {"1 caller", 1, 10_000}} {
		var entries []entry
		for _, c := range b.choose(redisContenders(connect)) {
			strict := c.open(quota{1, day})
			for _, want := range []bool{true, false} {
				timed(c.name, 1, 1, want, func(int) bool { return strict.allow(work.name) })
			}
			l := c.open(quota{20 * b.rounds, day})
			entries = append(entries, entry{c.name, func() []float64 {
				return timed(c.name, work.callers, work.calls, true, func(i int) bool { return l.allow(visited.cycle(i)) })
			}})
		}
		medians := b.medians(entries)
		for _, e := range entries {
			t.set(e.name, work.name, "%.0f", 1e9/medians[e.name][0])
		}
	}
	t.print()
}

func redisContenders(connect func() *redis.Client) []contender {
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
