package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxBatch = 128    // keeps a script short, and its keys within Lua's stack
	maxQueue = 16_384 // calls that wait for a trip
	maxStuck = 16     // trips that timed out, but that the client has not given up on
)

var (
	errTimeout = errors.New("redis: no answer within redisstore.Config.Timeout")
	errBacklog = errors.New("redis: too many calls are waiting for the server")
)

// request is one step on its way to the server and back.
type request struct {
	keys    []string
	step    []byte
	claimed atomic.Bool // by a trip, or by its caller giving up, whichever is first

	done  chan struct{} // closed once the rest is set
	reply string
	err   error
}

// lane carries the calls to one server. One trip is under way at a time, and
// whatever queued meanwhile goes next, so load makes batches and not latency.
//
// Trips run on a goroutine of their own: by default go-redis ignores deadlines,
// and a caller must not wait for it.
type lane struct {
	timeout time.Duration
	send    func(context.Context, []*request)

	mu      sync.Mutex
	queue   []*request
	working bool
	stuck   int
	breaker breaker
}

func (l *lane) do(ctx context.Context, keys []string, step []byte) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", notRun(err)
	}
	r := &request{keys: keys, step: step, done: make(chan struct{})}
	if err := l.enqueue(r); err != nil {
		return "", notRun(err)
	}
	timer := time.NewTimer(l.timeout)
	defer timer.Stop()

	var err error
	select {
	case <-r.done:
		return r.reply, r.err
	case <-timer.C:
		err = errTimeout
	case <-ctx.Done():
		err = ctx.Err()
	}
	if r.claimed.CompareAndSwap(false, true) {
		return "", notRun(err)
	}
	select {
	case <-r.done: // this process was slow, and not the server
		return r.reply, r.err
	default:
		return "", err
	}
}

func (l *lane) enqueue(r *request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueue || l.stuck >= maxStuck {
		return errBacklog
	}
	if err := l.breaker.admit(); err != nil {
		return err
	}
	l.queue = append(l.queue, r)
	if !l.working {
		l.working = true
		go l.work()
	}
	return nil
}

func (l *lane) work() {
	for batch := l.next(); len(batch) > 0 && l.trip(batch); batch = l.next() {
	}
}

// next takes the requests whose callers still wait. With none, the work ends.
func (l *lane) next() (batch []*request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(batch) == 0 && len(l.queue) > 0 {
		n := min(len(l.queue), maxBatch)
		batch, l.queue = l.queue[:n:n], l.queue[n:]
		batch = slices.DeleteFunc(batch, func(r *request) bool { return !r.claimed.CompareAndSwap(false, true) })
	}
	if len(batch) == 0 {
		l.queue, l.working = nil, false
	}
	return batch
}

// trip sends a batch, and reports whether this goroutine is still the worker.
// A trip that outlasts the timeout has failed, and another worker carries on.
func (l *lane) trip(batch []*request) (onTime bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	watchdog := time.AfterFunc(l.timeout, func() {
		cancel()
		l.record(errTimeout, +1)
		l.work()
	})
	l.send(ctx, batch)
	onTime = watchdog.Stop()

	if onTime {
		l.record(failureOf(batch), 0)
	} else {
		l.mu.Lock()
		l.stuck--
		l.mu.Unlock()
	}
	for _, r := range batch {
		close(r.done)
	}
	return onTime
}

func (l *lane) record(err error, stuck int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stuck += stuck
	l.breaker.record(err)
}

// failureOf is a trip's error, unless the server answered any of its requests.
func failureOf(batch []*request) error {
	if slices.ContainsFunc(batch, func(r *request) bool { return r.err == nil }) {
		return nil
	}
	return batch[0].err
}

func (l *lane) failing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.breaker.failing()
}
