package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

const (
	workers             = 4
	slowsAt, recoversAt = 2 * time.Second, 6 * time.Second
	wideColumn          = 2 * column
	patience            = 600 * time.Millisecond // of both clients
)

// overloadScene sends a heavy and a light client to a backend that slows down and recovers.
func overloadScene(out io.Writer) {
	fmt.Fprintf(out, "\nA backend that serves 200 requests a second slows to 40 from %v to %v. A heavy client sends 250 a second, and a\n"+
		"rate limit lets 150 through. These are the requests of a light client that are answered within %v:\n\n", slowsAt, recoversAt, patience)
	fmt.Fprintf(out, "%s answered\n", axis(wideColumn))
	gate := core.MustNewGate(core.GateConfig{Slots: 2, Target: patience / 3})
	var limited, gated []time.Duration
	var wg sync.WaitGroup
	wg.Go(func() { limited = lightAnswers(core.TokenBucket(150, time.Second).WithBurst(15)) })
	wg.Go(func() { gated = lightAnswers(gate) })
	var sizes string
	for range columns * wideColumn / time.Second {
		sizes += fmt.Sprintf("%-5d", gate.Stats().Slots)
		time.Sleep(time.Second)
	}
	wg.Wait()
	fmt.Fprintf(out, "%-12s%s %3d of %d\n", "Rate limit", timeline(limited, wideColumn), len(limited), columns)
	fmt.Fprintf(out, "%-12s%s %3d of %d\n", "Gate", timeline(gated, wideColumn), len(gated), columns)
	fmt.Fprintf(out, "%-12s%s\n", "  its slots", sizes)
}

// lightAnswers returns when the light client sent each request that was answered in time.
func lightAnswers(policy core.Policy) (answered []time.Duration) {
	start := time.Now()
	over, end := context.WithCancel(context.Background())
	protect := nethttp.NewWithConfig(policy, nethttp.Config{Key: keyfuncs.Query("client")})
	server := httptest.NewServer(protect(slowingBackend(over, start)))
	defer server.Close()
	defer end()

	var mu sync.Mutex
	var wg sync.WaitGroup
	for at := time.Duration(0); at < columns*wideColumn; at += 4 * time.Millisecond {
		time.Sleep(at - time.Since(start))
		wg.Go(func() { isAnswered(server.URL + "?client=heavy") })
		if at%wideColumn == 0 {
			wg.Go(func() {
				if isAnswered(server.URL + "?client=light") {
					mu.Lock()
					defer mu.Unlock()
					answered = append(answered, at)
				}
			})
		}
	}
	wg.Wait()
	return answered
}

// slowingBackend queues requests for its workers, and does not notice that a client has given up.
func slowingBackend(over context.Context, start time.Time) http.Handler {
	busy := make(chan struct{}, workers)
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case <-over.Done():
		case busy <- struct{}{}:
			work := 20 * time.Millisecond
			if now := time.Since(start); now >= slowsAt && now < recoversAt {
				work *= 5
			}
			time.Sleep(work)
			<-busy
		}
	})
}

func isAnswered(url string) bool {
	res, err := (&http.Client{Timeout: patience}).Get(url)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	return res.StatusCode == http.StatusOK
}
