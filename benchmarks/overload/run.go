package overload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// Network serves a handler, and returns how a client gets a request's status from it, or 0 for no reply.
type Network func(http.Handler) (send func(*http.Request) int)

// Run plays a scenario. The traffic is the same in every run.
func Run(s Scenario, p Protection, network Network) Log {
	start := time.Now()
	over, end := context.WithCancel(context.Background())
	send := network(p.wrap(s.backend(over, start)))

	var log Log
	var mu sync.Mutex
	var wg sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 1))
	for at, n := time.Duration(0), 0; at < length; n++ {
		time.Sleep(at - time.Since(start))
		key, light := s.pickKey(random, n)
		sent := at
		wg.Go(func() {
			ctx, cancel := context.WithDeadline(context.Background(), start.Add(sent+patience))
			defer cancel()
			r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://backend/", nil) // The URL is valid.
			r.Header.Set(keyHeader, key)
			status := send(r)
			took := time.Since(start) - sent
			mu.Lock()
			defer mu.Unlock()
			log = append(log, request{sent, took, light, status == http.StatusOK && took < patience})
		})
		at += time.Duration(random.ExpFloat64() / float64(lightRate+s.rate) * float64(time.Second))
	}
	time.Sleep(patience)
	end()
	wg.Wait()
	return log
}

func (s Scenario) pickKey(random *rand.Rand, n int) (key string, light bool) {
	switch {
	case random.IntN(lightRate+s.rate) < lightRate:
		return fmt.Sprint("light ", random.IntN(lightKeys)), true
	case s.heavyKeys == 0:
		return fmt.Sprint("new ", n), false
	}
	return fmt.Sprint("heavy ", random.IntN(s.heavyKeys)), false
}

// backend queues requests for its workers. Like most, it does not notice that a client has given up.
func (s Scenario) backend(over context.Context, start time.Time) http.Handler {
	idle := make(chan *rand.Rand, workers)
	for i := range workers {
		idle <- rand.New(rand.NewPCG(2, uint64(i)))
	}
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case <-over.Done():
		case worker := <-idle:
			work := meanWork/2 + time.Duration(worker.Int64N(int64(meanWork)))
			if now := time.Since(start); s.slow && now >= slowsDown && now < recovers {
				work *= 5
			}
			time.Sleep(work)
			idle <- worker
		}
	})
}
