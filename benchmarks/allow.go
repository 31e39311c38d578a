package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/sluice/sluice/core"
)

const (
	million = 1_000_000

	// day is a period long enough that no counter is refilled during a run.
	day = 24 * time.Hour
)

// allow times a decision on known keys.
func (b bench) allow() {
	t := newTable("ns for one `Allow`")
	for _, work := range []struct {
		name             string
		keys, goroutines int
		admitted         bool
	}{
		{"1 key", 1, 1, true}, {"10,000 keys", 10_000, 1, true}, {"1,000,000 keys", million, 1, true},
		{"1,000,000 keys, 2 goroutines", million, 2, true}, {"Refused", 1, 1, false},
	} {
		q := quota{1, day}
		if work.admitted {
			q.n = 2 * (b.rounds + 1) * million / work.keys
		}
		inserted, visited := newKeys(work.keys, 1), newKeys(work.keys, 2)
		var entries []entry
		var open []limiter
		contenders := sluices()
		if work.admitted { // under a day's window all of a run's requests share one entry
			contenders = append(contenders, contender{"Sluice, sliding window of 5 s", func(q quota) limiter {
				return sluiceLimiter(core.Config{Limits: []core.Limit{core.SlidingWindow(int64(q.n), 5*time.Second)}})
			}})
		}
		for _, c := range b.choose(append(contenders, peers()...)) {
			l := c.open(q)
			inserted.insert(c.name, l.allow)
			open = append(open, l)
			entries = append(entries, entry{c.name, func() []float64 {
				return timed(c.name, work.goroutines, million/work.goroutines, work.admitted, func(i int) bool { return l.allow(visited.cycle(i)) })
			}})
		}
		runtime.GC()
		medians := b.medians(entries)
		for i, e := range entries {
			t.set(e.name, work.name, "%.0f", medians[e.name][0])
			if !work.admitted {
				t.set(e.name, "Allocations, refused", "%.0f", medians[e.name][1])
			}
			open[i].stop()
		}
	}
	t.print()
}

// spin makes admitted calls on one key, and measures nothing itself.
func (b bench) spin(calls int) {
	key := newKeys(1, 1).at(0)
	loop := contender{"loop", func(quota) limiter { return limiter{allow: func(string) bool { return true }} }}
	for _, c := range b.choose(append(append(sluices(), peers()...), loop)) {
		l := c.open(quota{20 * million, day})
		timed(c.name, 1, calls, true, func(int) bool { return l.allow(key) })
	}
}

// memory weighs each contender alone.
func (b bench) memory() {
	inserted := newKeys(million, 1)
	var entries []entry
	for _, c := range b.choose(append(sluices(), peers()...)) {
		entries = append(entries, entry{c.name, func() []float64 {
			time.Sleep(50 * time.Millisecond) // for the last one's goroutines to let go
			before := heap()
			l := c.open(quota{10, day})
			inserted.insert(c.name, l.allow)
			size := heap() - before
			start := time.Now()
			runtime.GC()
			elapsed := time.Since(start)
			l.stop()
			runtime.KeepAlive(l)
			heap()
			return []float64{size / million, elapsed.Seconds() * 1000}
		}})
	}
	t, medians := newTable("1,000,000 keys"), b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "Heap, bytes a key", "%.1f", medians[e.name][0])
		t.set(e.name, "Forced GC, ms", "%.1f", medians[e.name][1])
	}
	t.print()
}

// scale shows how Sluice's cost grows with its keys.
func (b bench) scale() {
	var entries []entry
	for _, millions := range []int{1, 2, 5, 10} {
		n, name := millions*million, fmt.Sprintf("%d million", millions)
		inserted, visited := newKeys(n, 1), newKeys(n, 2)
		before := heap()
		l := sluiceLimiter(core.Config{
			Name: "scale", Limits: []core.Limit{quota{2 * b.rounds, day}.tokenBucket()},
			Store: core.NewMemoryStore(core.MemoryConfig{MaxKeys: n}),
		})
		inserted.insert(name, l.allow)
		size := (heap() - before) / float64(n)
		runtime.KeepAlive(inserted)
		entries = append(entries, entry{name, func() []float64 {
			return []float64{timed(name, 1, n, true, func(i int) bool { return l.allow(visited.at(i)) })[0], size}
		}})
	}
	t, medians := newTable("Sluice, by keys"), b.medians(entries)
	for _, e := range entries {
		t.set("ns for one `Allow`", e.name, "%.0f", medians[e.name][0])
		t.set("Heap, bytes a key", e.name, "%.1f", medians[e.name][1])
	}
	t.print()
}
