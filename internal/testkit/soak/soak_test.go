// Package soak runs mixed traffic through the four frameworks for minutes, with
// floods, plan changes, requests in flight, hang-ups and Redis outages, and
// checks what five replica processes bill through outages: make soak.
package soak

import (
	"context"
	"flag"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testredis"
)

var length = flag.Duration("soak", 0, "how long to soak; 0 skips")

const (
	laps    = 6
	callers = 24
)

func TestSoak(t *testing.T) {
	if *length == 0 {
		t.Skip("run make soak")
	}
	redis := testredis.Start(t)
	s := newService(t, redis.Client(t))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	impatient := &http.Client{Transport: &http.Transport{}} // so that its hang-ups break no other's connection

	var goroutines, heap [laps]int
	for lap := range laps {
		ctx, stop := context.WithTimeout(t.Context(), *length/laps)
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for ctx.Err() == nil {
					call(t, client, impatient, s)
				}
			})
		}
		step := *length / laps / 6
		time.Sleep(step)
		require.NoError(t, redis.Freeze())
		time.Sleep(step)
		require.NoError(t, redis.Thaw())
		time.Sleep(step)
		redis.Kill()
		s.restarts.Add(1)
		time.Sleep(step)
		require.NoError(t, redis.Restart())
		wg.Wait()
		stop()

		client.CloseIdleConnections()
		impatient.CloseIdleConnections()
		time.Sleep(time.Second) // for the queue to drain and connections to close
		s.audit(t)
		s.running.audit(t, nearby, s.limiters[nearby])
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		goroutines[lap], heap[lap] = runtime.NumGoroutine(), int(stats.HeapAlloc)
		t.Logf("lap %d: %d goroutines, %d KiB of heap, %+v", lap+1, goroutines[lap], heap[lap]>>10, s.bounded.Stats())
	}
	time.Sleep(16 * time.Second) // for the leases to lapse whose release an outage has lost
	s.running.audit(t, permits, s.limiters[permits])
	// Fiber keeps idle workers for ten seconds, so their number varies.
	assert.LessOrEqual(t, goroutines[laps-1], goroutines[1]+2*callers, "goroutines grew")
	assert.LessOrEqual(t, heap[laps-1], heap[1]+2<<20, "the heap grew")
	assert.Positive(t, s.bounded.Stats().Evictions, "the flood never reached the bound")
}

// call sends one request of a random kind to a random framework.
func call(t *testing.T, client, impatient *http.Client, s *service) {
	route := []string{flooded, flooded, planned, closed, local, paced, permits, nearby}[rand.IntN(8)]
	key := strconv.FormatInt(time.Now().Unix(), 10) // a new customer every second
	patience := 10 * time.Second
	hangsUp := rand.IntN(10) == 0
	switch {
	case route == flooded && rand.IntN(10) == 0:
		key = exhausted
	case route == flooded:
		key = strconv.FormatUint(rand.Uint64(), 36)
	case route == paced && hangsUp:
		key = "leaving"
	case route == paced:
		key = staying
	}
	plan := []string{"free", "pro"}[rand.IntN(2)]
	if route == planned && plan == "free" && rand.IntN(2) == 0 {
		key += alwaysFree
	}
	if key == staying {
		plan = staying
	}
	if hangsUp {
		client, patience = impatient, rand.N(2*time.Millisecond)
	}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.urls[rand.IntN(len(s.urls))]+route, nil)
	if !assert.NoError(t, err) {
		return
	}
	req.Header.Set("Key", key)
	req.Header.Set("Plan", plan)
	res, err := client.Do(req)
	if err != nil {
		assert.True(t, hangsUp, "%s: %v", route, err)
		return
	}
	defer res.Body.Close()
	_, _ = io.Copy(io.Discard, res.Body)
	if res.StatusCode != http.StatusServiceUnavailable || route != closed && route != permits {
		assert.Contains(t, []int{http.StatusOK, http.StatusTooManyRequests}, res.StatusCode, route)
	}
}
