package overload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Network serves a handler, and returns how a client gets a request's status from it, or 0 for no reply.
type Network func(http.Handler) (send func(*http.Request) int)

// Run plays a scenario.
func Run(s Scenario, p Protection, network Network) Log {
	over, end := context.WithTimeout(context.Background(), s.length+s.patience)
	defer end()
	backend := s.backend(over)
	replicas := make([]func(*http.Request) int, max(s.replicas, 1))
	for i := range replicas {
		replicas[i] = network(p.Wrap(backend))
	}
	return s.Send(replicas...)
}

// Send sends the scenario's traffic to the replicas in turn. It is the same in every run.
func (s Scenario) Send(replicas ...func(*http.Request) int) Log {
	log := Log{scenario: s}
	var mu sync.Mutex
	var wg sync.WaitGroup
	start, random := time.Now(), rand.New(rand.NewPCG(1, 1))
	for at, n := time.Duration(0), 0; at < s.length; n++ {
		time.Sleep(at - time.Since(start))
		rate := s.lightRate + s.heavyRate*s.ramp.at(float64(at)/float64(s.length))
		sent, light := at, float64(random.IntN(1e9))/1e9*rate < s.lightRate
		key := s.pickKey(random, light, n)
		wg.Go(func() {
			ctx, cancel := context.WithDeadline(context.Background(), start.Add(sent+s.patience))
			defer cancel()
			r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://backend/", nil) // The URL is valid.
			r.Header.Set(KeyHeader, key)
			status := replicas[n%len(replicas)](r)
			took := time.Since(start) - sent
			mu.Lock()
			defer mu.Unlock()
			log.requests = append(log.requests, request{sent, took, light, status == http.StatusOK && took < s.patience})
		})
		at += time.Duration(random.ExpFloat64() / rate * float64(time.Second))
	}
	wg.Wait()
	return log
}

func (s Scenario) pickKey(random *rand.Rand, light bool, n int) string {
	switch {
	case light:
		return fmt.Sprint("light ", random.IntN(lightKeys))
	case s.heavyKeys == 0:
		return fmt.Sprint("new ", n)
	}
	return fmt.Sprint("heavy ", random.IntN(s.heavyKeys))
}

// backend queues requests for its workers. Like most, it does not notice that a client has given up.
func (s Scenario) backend(over context.Context) http.Handler {
	start, idle := time.Now(), make(chan *rand.Rand, s.workers)
	for i := range s.workers {
		idle <- rand.New(rand.NewPCG(2, uint64(i)))
	}
	var waiting, requests atomic.Int64
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1)%(1+s.cached) != 0 {
			return
		}
		waiting.Add(1)
		select {
		case <-over.Done():
		case worker := <-idle:
			factor, queue := 0.5+float64(worker.IntN(1e9))/1e9, float64(waiting.Add(-1))/float64(s.workers)
			if s.cost != nil {
				factor = s.cost(worker)
			}
			if s.thrashes {
				factor *= 1 + min(queue, 20)/4
			}
			time.Sleep(time.Duration(float64(s.work) * factor * s.slowness.at(float64(time.Since(start))/float64(s.length))))
			idle <- worker
		}
	})
}
