package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// tickets times a ticket's whole life in memory, and then callers who wait for permits on Redis.
func (b bench) tickets() {
	ctx, visited, rate := context.Background(), newKeys(10_000, 2), core.TokenBucket(1e12, day)
	with := func(name string, use func(*core.Limiter, string) bool, limits ...core.Limit) entry {
		l := core.MustNew(core.Config{Limits: limits})
		return entry{name, func() []float64 {
			return timed(name, 1, million/10, true, func(i int) bool { return use(l, visited.cycle(i)) })
		}}
	}
	settleAt := func(cost int64) func(*core.Limiter, string) bool {
		return func(l *core.Limiter, key string) bool {
			ticket := must(l.Reserve(ctx, key, 10))
			check(ticket.Settle(ctx, cost))
			return ticket.Decision().Allowed
		}
	}
	release := func(l *core.Limiter, key string) bool {
		ticket := must(l.Reserve(ctx, key, 1))
		ticket.Release()
		return ticket.Decision().Allowed
	}
	entries := []entry{
		with("Allow", func(l *core.Limiter, key string) bool { return must(l.Allow(ctx, key)).Allowed }, rate),
		with("Reserve, and Settle for less", settleAt(4), rate),
		with("Reserve, and Settle for more", settleAt(25), rate),
		with("Reserve and Release", release, core.InFlight(1)),
		with("The same, beside a token bucket", release, core.InFlight(1), rate),
	}
	t, medians := newTable("In memory, 10,000 keys"), b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "ns", "%.0f", medians[e.name][0])
		t.set(e.name, "Allocations", "%.0f", medians[e.name][1])
	}
	t.print()

	t = newTable("20 callers share InFlight(4): 100 calls of 50 ms")
	withRedis(func(server *testredis.Server) {
		for _, lag := range []time.Duration{0, 5 * time.Millisecond} {
			proxy := must(testredis.LaunchProxy(server.Addr))
			defer proxy.Cut()
			proxy.Lag(lag)
			for _, replicas := range []int{1, 4} {
				name := fmt.Sprintf("%d ms away", lag.Milliseconds())
				seconds := b.medians([]entry{{name, func() []float64 { return []float64{sharePermits(proxy.Addr, replicas).Seconds()} }}})
				t.set(name, fmt.Sprintf("Seconds; replicas: %d", replicas), "%.2f", seconds[name][0])
			}
		}
	})
	t.print()
}

// sharePermits would take 1.25 s if no permit were ever idle.
func sharePermits(addr string, replicas int) time.Duration {
	ctx, limiters := context.Background(), make([]*core.Limiter, replicas)
	for i := range limiters {
		client := single(addr, 0)()
		defer client.Close()
		limiters[i] = core.MustNew(core.Config{
			Name: "permits", Store: redisstore.New(client, redisstore.Config{}), OnStoreError: core.FailClosed, Limits: []core.Limit{core.InFlight(4)},
		})
		must(limiters[i].Usage(ctx, "key"))
	}
	start := time.Now()
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			for range 5 {
				ticket := must(limiters[i%replicas].WaitReserve(ctx, "key", 1))
				time.Sleep(50 * time.Millisecond)
				ticket.Release()
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}
