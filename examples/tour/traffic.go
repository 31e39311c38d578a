package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// schedule is when requests are sent: one that opens the window, then a burst
// on either side of its end.
func schedule() []time.Duration {
	return slices.Concat(
		[]time.Duration{0},
		slices.Repeat([]time.Duration{1600 * time.Millisecond}, 6),
		slices.Repeat([]time.Duration{2200 * time.Millisecond}, 6),
	)
}

// run is what one server made of the schedule.
type run struct {
	framework string
	requests  []request
	err       error
}

type request struct {
	sent, answered time.Duration
	passed         bool
}

func drive(f framework, limit core.Limit) run {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return run{framework: f.name, err: err}
	}
	defer listener.Close()
	go func() { _ = f.serve(listener, limit) }() // if it fails, so do the requests

	times := schedule()
	requests, errs := make([]request, len(times)), make([]error, len(times))
	start := time.Now()
	var wg sync.WaitGroup
	for i, at := range times {
		wg.Go(func() {
			time.Sleep(at - time.Since(start))
			passed, err := send("http://" + listener.Addr().String())
			requests[i], errs[i] = request{at, time.Since(start), passed}, err
		})
	}
	wg.Wait()
	return run{f.name, requests, errors.Join(errs...)}
}

func send(url string) (passed bool, err error) {
	client := http.Client{Timeout: 5 * time.Second}
	res, err := client.Get(url)
	if err != nil {
		return false, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK && res.StatusCode != http.StatusTooManyRequests {
		return false, fmt.Errorf("unexpected status %s", res.Status)
	}
	return res.StatusCode == http.StatusOK, nil
}
