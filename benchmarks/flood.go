package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

const floodPeriod = 3 * time.Second

// flood times each call of a flood of new keys, and then a trickle of calls
// while they all expire.
func (b bench) flood() {
	all := newKeys(5*million+10_000, 1)
	times := make([]time.Duration, all.len())
	var entries []entry
	for _, c := range b.choose(append(sluices()[:1], peers()...)) {
		entries = append(entries, entry{c.name, func() []float64 {
			before := heap()
			l := c.open(quota{1, floodPeriod})
			defer l.stop()
			call := func(i int) bool {
				key, start := strings.Clone(all.at(i)), time.Now()
				ok := l.allow(key)
				times[i] = time.Since(start)
				return ok
			}
			timed(c.name, 1, 5*million, true, call)
			size := heap() - before
			calls := 5 * million
			for end := time.Now().Add(floodPeriod + time.Second); time.Now().Before(end); calls++ {
				call(calls)
				time.Sleep(time.Millisecond)
			}
			worst := slices.Max(times[:calls])
			slices.Sort(times[:5*million])
			return []float64{size / million, times[5*million-500].Seconds() * 1e6, worst.Seconds() * 1e3}
		}})
	}
	t, medians := newTable("A flood of 5,000,000 keys"), b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "Heap at its end, MB", "%.0f", medians[e.name][0])
		t.set(e.name, "p99.99, µs", "%.1f", medians[e.name][1])
		t.set(e.name, "Worst call, ms", "%.1f", medians[e.name][2])
	}
	t.print()
}

// full times a decision on a new key, in a store that such keys have filled. Keys that use up their limit
// are the worst case, since the search for a lighter one to evict then finds none.
func (b bench) full() {
	const calls = 200_000
	t := newTable("ns for a new key, in a full store")
	for _, work := range []struct {
		name string
		cost int64
	}{{"Each key spends one unit of ten", 1}, {"Each key uses up its limit", 10}} {
		var entries []entry
		for _, maxKeys := range []int{1 << 20, 10 << 20} {
			store := core.NewMemoryStore(core.MemoryConfig{MaxKeys: maxKeys})
			l := core.MustNew(core.Config{Name: "full", Store: store, Limits: []core.Limit{core.FixedWindow(10, day)}})
			all, sent, name := newKeys(maxKeys+(b.rounds+1)*calls, 1), 0, fmt.Sprintf("MaxKeys %d", maxKeys)
			send := func(n int) []float64 {
				defer func() { sent += n }()
				return timed(name, 1, n, true, func(i int) bool {
					return must(l.AllowN(context.Background(), all.at(sent+i), work.cost)).Allowed
				})
			}
			send(maxKeys + calls)
			entries = append(entries, entry{name, func() []float64 { return send(calls) }})
		}
		medians := b.medians(entries)
		for _, e := range entries {
			t.set(work.name, e.name, "%.0f", medians[e.name][0])
		}
	}
	t.print()
}

// sweep times calls through Sluice's sweep of a full store, which comes a
// minute after its first key and so lies outside the flood. The stores are all
// filled first, half a second apart, and fall due in that order.
func (b bench) sweep() {
	all := newKeys(1<<20, 1)
	before := heap()
	var stores []*core.MemoryStore
	var limiters []limiter
	for range b.rounds {
		store := core.NewMemoryStore(core.MemoryConfig{})
		l := sluiceLimiter(core.Config{Name: "sweep", Limits: []core.Limit{quota{1, floodPeriod}.tokenBucket()}, Store: store})
		all.insert("Sluice", l.allow)
		stores, limiters = append(stores, store), append(limiters, l)
		time.Sleep(500 * time.Millisecond)
	}
	round := 0
	worst := b.medians([]entry{{"Sluice", func() []float64 {
		var worst time.Duration
		for i := 0; stores[round].Stats().Keys > 1000; i++ {
			start := time.Now()
			limiters[round].allow(all.at(i % 1000))
			if elapsed := time.Since(start); stores[round].Stats().Keys < all.len() {
				worst = max(worst, elapsed)
			}
		}
		if worst == 0 {
			panic("the sweep was over before any call was timed")
		}
		round++
		return []float64{worst.Seconds() * 1e3}
	}}})["Sluice"][0]

	t := newTable("Sweeping 2^20 expired keys")
	t.set("Sluice", "Worst call, ms", "%.2f", worst)
	t.set("Sluice", "Heap afterwards, MB", "%.1f", (heap()-before)/million/float64(b.rounds))
	runtime.KeepAlive(stores)
	runtime.KeepAlive(all)
	t.print()
}
