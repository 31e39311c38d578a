package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// redisFlood measures what one client's flood costs the server and other clients.
func (b bench) redisFlood() {
	t := newTable("One key floods Redis")
	withRedis(func(server *testredis.Server) {
		b.refusals(t, server)
		for _, lag := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
			atDistance(server, lag, func(addr string) { b.bystander(t, lag, addr) })
		}
	})
	t.print()
}

// floodContenders adds a flood that names a new member in each call. The peers have no members.
func floodContenders(addr string) []contender {
	return slices.Insert(redisContenders(single(addr, 0)), 1, contender{"Sluice, a new member each call", func(q quota) limiter {
		l := core.MustNew(core.Config{
			Name: "members", Limits: []core.Limit{q.tokenBucket(), q.tokenBucket().Named("member").PerMember()},
			Store: redisstore.New(single(addr, 0)(), redisstore.Config{}), OnStoreError: core.FailClosed,
		})
		return limiter{allow: func(key string) bool {
			d, err := l.Member(strconv.FormatUint(rand.Uint64(), 36)).Allow(context.Background(), key)
			return err == nil && d.Allowed
		}}
	}})
}

// refusals has 64 callers ask for a used-up key as fast as they can, for a second.
func (b bench) refusals(t *table, server *testredis.Server) {
	var entries []entry
	for _, c := range b.choose(floodContenders(server.Addr)) {
		l := c.open(quota{1, day})
		l.allow("flooder")
		entries = append(entries, entry{c.name, func() []float64 {
			var stop atomic.Bool
			var refused atomic.Int64
			var wg sync.WaitGroup
			for range 64 {
				wg.Go(func() {
					for !stop.Load() {
						for range 16 {
							mustRefuse(c.name, l)
						}
						refused.Add(16)
					}
				})
			}
			time.Sleep(100 * time.Millisecond) // the flood's start is not what it costs each second
			count := func() (time.Time, int64, int) {
				scripts, _, err := server.Scripts()
				check(err)
				return time.Now(), refused.Load(), scripts
			}
			start, refusedBefore, scriptsBefore := count()
			time.Sleep(time.Second)
			end, refusedAfter, scriptsAfter := count()
			stop.Store(true)
			wg.Wait()
			seconds := end.Sub(start).Seconds()
			return []float64{float64(refusedAfter-refusedBefore) / seconds, float64(scriptsAfter-scriptsBefore) / seconds}
		}})
	}
	medians := b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "Refusals a second, 64 callers", "%.0f", medians[e.name][0])
		t.set(e.name, "Scripts a second", "%.0f", medians[e.name][1])
	}
}

// bystander times another client's calls, without a flood and then during one. Its
// calls must all be admitted, so none of Sluice's was degraded.
func (b bench) bystander(t *table, lag time.Duration, addr string) {
	var entries []entry
	for _, c := range b.choose(floodContenders(addr)) {
		l, asked := c.open(quota{1, day}), 0
		warm(l, 16)
		l.allow("flooder")
		p99 := func() float64 {
			var times []time.Duration
			for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(time.Millisecond) {
				asked++
				start := time.Now()
				if !l.allow(lag.String() + strconv.Itoa(asked)) {
					panic(c.name + ": the other client was not admitted")
				}
				times = append(times, time.Since(start))
			}
			return percentile(times, 99)
		}
		entries = append(entries, entry{c.name, func() []float64 {
			alone := p99()
			defer startFlood(func() { mustRefuse(c.name, l) })()
			return []float64{alone, p99()}
		}})
	}
	medians := b.medians(entries)
	for _, e := range entries {
		t.set(e.name, fmt.Sprintf("%v away: another client's p99 without and with it, ms", lag), "%.1f, %.1f", medians[e.name][0], medians[e.name][1])
	}
}

// startFlood starts 100,000 calls a second, each on a goroutine as a server's
// requests are, but no more than 3,000 at a time.
func startFlood(call func()) (stop func()) {
	var stopped atomic.Bool
	var inFlight atomic.Int64
	var wg sync.WaitGroup
	wg.Go(func() {
		for start, offered := time.Now(), int64(0); !stopped.Load(); time.Sleep(time.Millisecond) {
			for ; offered < time.Since(start).Microseconds()/10; offered++ {
				if inFlight.Load() < 3000 {
					inFlight.Add(1)
					wg.Go(func() {
						call()
						inFlight.Add(-1)
					})
				}
			}
		}
	})
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

func mustRefuse(name string, l limiter) {
	if l.allow("flooder") {
		panic(name + ": a used-up key was admitted")
	}
}
