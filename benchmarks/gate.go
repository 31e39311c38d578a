package main

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5/middleware"

	"github.com/sluice/sluice/benchmarks/overload"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

// gate times a gate with slots to spare, and then one with a long queue.
func (b bench) gate() {
	const slots = 64
	empty, gate := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), core.MustNewGate(core.GateConfig{Slots: slots})
	entering := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		release := must(gate.Enter(r.Context(), r.RemoteAddr))
		defer release()
		empty(w, r)
	})
	var entries []entry
	for _, h := range []namedHandler{
		{bare, empty},
		{"Sluice: Enter and release", entering},
		{"Sluice: the middleware, which also finds the key", nethttp.New(gate)(empty)},
		{"Sluice: the same, with a Target", nethttp.New(core.MustNewGate(core.GateConfig{Slots: slots, Target: time.Second}))(empty)},
		{"Of which the yield", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runtime.Gosched() })},
		{"chi's Throttle", middleware.Throttle(slots)(empty)},
		{"failsafe-go's adaptive limiter", overload.Failsafe().Wrap(empty)},
	} {
		// A server's requests have contexts that can end, which are slower to ask.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		serve := serveHTTPIn(ctx, h)
		entries = append(entries, entry{h.name, func() []float64 { return timed(h.name, 1, 4*requests, true, serve) }})
	}
	t, medians := newTable("A free gate"), b.inShortRounds().medians(entries)
	for _, e := range entries[1:] {
		t.set(e.name, "ns", "%.0f", medians[e.name][0]-medians[bare][0])
		t.set(e.name, "Allocations", "%.0f", max(medians[e.name][1]-medians[bare][1], 0))
	}
	t.print()

	entries = nil
	for _, keys := range []int{1000, 20_000} {
		entries = append(entries, entry{fmt.Sprint(keys, " keys waiting"), func() []float64 { return []float64{handOver(keys)} }})
	}
	t, medians = newTable("A full gate"), b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "ns for a hand-over", "%.0f", medians[e.name][0])
	}
	t.print()
}

// handOver passes one slot round so many keys. The time includes waking the next
// goroutine, and queueing the last one again.
func handOver(keys int) float64 {
	const handOvers = 200_000
	gate, names := core.MustNewGate(core.GateConfig{Slots: 1, Queue: keys, MaxWait: time.Hour}), newKeys(keys, 1)
	release := must(gate.Enter(context.Background(), "first"))
	var count atomic.Int64
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() {
			for count.Add(1) <= handOvers {
				must(gate.Enter(context.Background(), names.at(i)))()
			}
		})
	}
	for gate.Stats().Waiting < keys {
		runtime.Gosched()
	}
	heap()
	start := time.Now()
	release()
	wg.Wait()
	return float64(time.Since(start)) / handOvers
}
