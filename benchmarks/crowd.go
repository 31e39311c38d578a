package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// A crowd's limit gives a unit each millisecond, and is used up when the crowd arrives.
const (
	crowdRate  = 1000
	crowdBurst = 100
)

// countedStore counts the decisions and reads that are sent through it.
type countedStore struct {
	core.Store
	calls *atomic.Int64
}

func (s countedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	s.calls.Add(1)
	return s.Store.Take(ctx, step)
}

func (s countedStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	s.calls.Add(1)
	return s.Store.Peek(ctx, step)
}

// crowd has many callers wait on one key at once.
func (b bench) crowd() {
	b.rounds = min(b.rounds, 3)
	ctx := context.Background()
	var calls, keys atomic.Int64
	sluice := func(store core.Store) func() func() error {
		return func() func() error {
			key := fmt.Sprint(keys.Add(1))
			l := core.MustNew(core.Config{
				Name: "crowd", Store: store, OnStoreError: core.FailClosed,
				Limits: []core.Limit{core.TokenBucket(crowdRate, time.Second).WithBurst(crowdBurst)},
			})
			must(l.AllowN(ctx, key, crowdBurst))
			return func() error {
				_, err := l.Wait(ctx, key)
				return err
			}
		}
	}
	withRedis(func(server *testredis.Server) {
		atDistance(server, time.Millisecond, func(addr string) {
			client := single(addr, 0)()
			defer client.Close()
			contenders := []struct {
				name string
				open func() (wait func() error)
			}{
				{"Sluice, in memory", sluice(nil)},
				{"x/time/rate", func() func() error {
					l := rate.NewLimiter(crowdRate, crowdBurst)
					l.AllowN(time.Now(), crowdBurst)
					return func() error { return l.Wait(ctx) }
				}},
				{"Sluice, Redis 1 ms away", sluice(countedStore{redisstore.New(client, redisstore.Config{}), &calls})},
			}
			t := newTable("Callers of `Wait` on one key, at 1,000 a second")
			for _, callers := range []int{1000, 10_000} {
				var entries []entry
				for _, c := range contenders {
					if b.only.MatchString(c.name) {
						entries = append(entries, entry{c.name, func() []float64 { return waitTogether(c.open, callers, &calls) }})
					}
				}
				medians := b.medians(entries)
				for _, e := range entries {
					row, m := fmt.Sprintf("%s: %d", e.name, callers), medians[e.name]
					t.set(row, "Seconds", "%.2f", m[0])
					t.set(row, "µs of processor each", "%.0f", m[1])
					t.set(row, "kB each, with its stack", "%.1f", m[2])
					if m[3] > 0 {
						t.set(row, "Store calls each", "%.1f", m[3])
					}
				}
			}
			t.print()
		})
	})
}

// waitTogether returns the seconds that all the callers took and, for each of them, the processor's
// microseconds, the kilobytes held while they wait, and the calls. It panics if any gets an error.
func waitTogether(open func() func() error, callers int, calls *atomic.Int64) []float64 {
	runtime.GC()
	held, wait := inUse(), open()
	callsBefore, busy, start := calls.Load(), processorTime(), time.Now()
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() { check(wait()) })
	}
	time.Sleep(100 * time.Millisecond)
	held = inUse() - held
	wg.Wait()
	n := float64(callers)
	return []float64{time.Since(start).Seconds(), float64((processorTime() - busy).Microseconds()) / n, held / 1000 / n, float64(calls.Load()-callsBefore) / n}
}

func inUse() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
