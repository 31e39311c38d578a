package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// switchedStore fails without sending anything while it is off, as a store does whose breaker is open.
type switchedStore struct {
	core.Store
	off atomic.Bool
}

func (s *switchedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if s.off.Load() {
		return core.Result{}, core.ErrUnavailable
	}
	return s.Store.Take(ctx, step)
}

func (s *switchedStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	if s.off.Load() {
		return core.Result{}, core.ErrUnavailable
	}
	return s.Store.Peek(ctx, step)
}

// silentStore loses every reply.
type silentStore struct{ core.Store }

func (silentStore) Take(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, io.EOF
}

// outage has an outage touch many keys, and measures what is owed and how it is written back.
func (b bench) outage() {
	t := newTable("An outage that touches many keys of 32 bytes, under a monthly quota")
	withRedis(func(server *testredis.Server) {
		atDistance(server, time.Millisecond, func(addr string) {
			for _, keys := range []int{100_000, 400_000, 4_000_000} {
				oneOutage(t, addr, keys)
			}
		})
	})
	t.print()
}

func oneOutage(t *table, addr string, keys int) {
	ctx, row, client := context.Background(), fmt.Sprintf("%d keys", keys), single(addr, 0)()
	defer client.Close()
	check(client.FlushAll(ctx).Err())
	limits, quiet := []core.Limit{core.Monthly(million, nil)}, slog.New(slog.DiscardHandler)
	var stats func() core.FallbackStats
	store := &switchedStore{Store: redisstore.New(client, redisstore.Config{})}
	l := core.MustNew(core.Config{
		Name: "outage", Limits: limits, Store: store, Logger: quiet,
		Observe: func(_ context.Context, e core.Event) {
			if read := e.NewFallback(); read != nil {
				stats = read
			}
		},
	})
	warm(limiter{allow: func(key string) bool { return must(l.Allow(ctx, key)).Allowed }}, 16)
	store.off.Store(true)
	// A limiter whose calls are all in doubt owes nothing, and so shows what the fallback's counters take.
	_, counters := touch(core.MustNew(core.Config{Name: "doubt", Limits: limits, Store: silentStore{}, Logger: quiet}), keys)
	took, all := touch(l, keys)
	owed := stats()
	t.set(row, "µs for each decision in it", "%.1f", took.Seconds()*1e6/float64(keys))
	t.set(row, "Keys owed", "%d", owed.Owed)
	t.set(row, "MiB of debts", "%.1f", (all-counters)/(1<<20))
	t.set(row, "MiB of counters", "%.1f", counters/(1<<20))

	store.off.Store(false)
	start := time.Now()
	times, degraded := decideUntil(l, func() { check(l.Flush(ctx)) })
	t.set(row, "Seconds to write back", "%.1f", time.Since(start).Seconds())
	t.set(row, "Live decisions: p99, ms", "%.1f", percentile(times, 99))
	t.set(row, "Degraded", "%d of %d", degraded, len(times))
	if stored := must(client.DBSize(ctx).Result()); stored < owed.Owed {
		panic(fmt.Sprintf("Redis has %d counters, but %d were owed", stored, owed.Owed))
	}
}

// touch decides once for each of so many keys, and returns how long that took and how much the heap grew.
func touch(l *core.Limiter, keys int) (took time.Duration, bytes float64) {
	defer runtime.KeepAlive(l)
	before, start := heap(), time.Now()
	for i := range keys {
		must(l.Allow(context.Background(), fmt.Sprintf("%032d", i)))
	}
	took = time.Since(start)
	return took, heap() - before
}

// decideUntil keeps four callers deciding while work runs.
func decideUntil(l *core.Limiter, work func()) (times []time.Duration, degraded int) {
	ctx, stop := context.WithCancel(context.Background())
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for ctx.Err() == nil {
				start := time.Now()
				d := must(l.Allow(context.Background(), "live"))
				mu.Lock()
				if times = append(times, time.Since(start)); d.Degraded {
					degraded++
				}
				mu.Unlock()
			}
		})
	}
	work()
	stop()
	wg.Wait()
	return times, degraded
}
