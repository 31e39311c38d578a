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
	workers  = 4
	slowsAt  = time.Second
	patience = time.Second // of both clients
)

// overloadScene sends a heavy and a light client to a backend that slows down.
func overloadScene(out io.Writer) {
	fmt.Fprintf(out, "\nA backend that serves 200 requests a second slows to 40 at %v. A heavy client sends 100 a second,\n"+
		"within its rate limit. A light one sends 5, and these are the ones that are answered within %v:\n\n", slowsAt, patience)
	fmt.Fprintf(out, "%s answered\n", axis())
	var limited, gated []time.Duration
	var wg sync.WaitGroup
	wg.Go(func() { limited = lightAnswers(core.TokenBucket(150, time.Second)) })
	wg.Go(func() { gated = lightAnswers(core.MustNewGate(core.GateConfig{Slots: workers})) })
	wg.Wait()
	fmt.Fprintf(out, "%-12s%s %3d of %d\n", "Rate limit", timeline(limited), len(limited), columns)
	fmt.Fprintf(out, "%-12s%s %3d of %d\n", "Gate", timeline(gated), len(gated), columns)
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
	for at := time.Duration(0); at < columns*column; at += 10 * time.Millisecond {
		time.Sleep(at - time.Since(start))
		wg.Go(func() { isAnswered(server.URL + "?client=heavy") })
		if at%column == 0 {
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
			if time.Since(start) >= slowsAt {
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
