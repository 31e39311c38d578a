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

	// A client that keeps to deadlines may go on this long with a trip that has
	// timed out, since it may be setting up the connection that the next will use.
	overtime = 5 * time.Second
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

	done  chan struct{} // of a queued request: closed once the rest is set
	reply string
	err   error
}

// lane carries the calls to one server. One trip is under way at a time, and
// whatever queued meanwhile goes next, so load makes batches and not latency.
//
// Trips run on a worker goroutine: by default go-redis ignores deadlines, and a
// caller must not wait for it. Trips that it never gives up on are bounded by
// its pool.
type lane struct {
	timeout time.Duration
	send    func(context.Context, []*request)
	sendNow func(context.Context, []*request) // keeps to its context's deadline; or nil

	// unwritable says that the server refused a write, and has taken none since.
	// It still answers refusals, which must not pass for a recovery.
	unwritable atomic.Bool

	mu      sync.Mutex
	queue   []*request
	busy    bool
	breaker breaker
}

func (l *lane) do(ctx context.Context, keys []string, step []byte) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", notRun(err)
	}
	r := &request{keys: keys, step: step}
	alone, err := l.enter(r, l.canGoAlone(ctx))
	switch {
	case err != nil:
		return "", notRun(err)
	case alone:
		l.goAlone(r)
		return r.reply, r.err
	}
	return l.await(ctx, r)
}

// canGoAlone reports whether a caller can do without noticing the end of ctx
// for as long as a trip may take.
func (l *lane) canGoAlone(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); l.sendNow == nil || ok && time.Until(deadline) < l.timeout {
		return false
	}
	return l.timeout <= defaultTimeout || ctx.Done() == nil
}

// enter queues r or, if the lane is idle and the server answered a moment ago,
// may leave the trip to the caller: waking a worker costs as much as Redis does.
func (l *lane) enter(r *request, canGoAlone bool) (alone bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueue {
		return false, errBacklog
	}
	if err := l.breaker.admit(); err != nil {
		return false, err
	}
	idle := !l.busy
	l.busy = true
	if idle && canGoAlone && l.breaker.warm() {
		return true, nil
	}
	r.done = make(chan struct{})
	l.queue = append(l.queue, r)
	if idle {
		go l.work()
	}
	return false, nil
}

func (l *lane) goAlone(r *request) {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	defer func() { // even if one of the client's hooks panics
		l.mu.Lock()
		defer l.mu.Unlock()
		l.breaker.record(r.err)
		if l.busy = len(l.queue) > 0; l.busy {
			go l.work()
		}
	}()
	l.sendNow(ctx, []*request{r})
}

func (l *lane) await(ctx context.Context, r *request) (string, error) {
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

func (l *lane) work() {
	for batch := l.next(); len(batch) > 0; batch = l.next() {
		if !l.trip(batch) {
			return
		}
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
		l.queue, l.busy = nil, false
	}
	return batch
}

// trip sends a batch, and reports whether this goroutine is still the worker.
// A trip that outlasts the timeout has failed, and another worker carries on.
func (l *lane) trip(batch []*request) (onTime bool) {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout+overtime)
	defer cancel()
	watchdog := time.AfterFunc(l.timeout, func() {
		cancel()
		l.record(errTimeout)
		l.work()
	})
	l.send(ctx, batch)
	if onTime = watchdog.Stop(); onTime {
		l.record(failureOf(batch))
	}
	for _, r := range batch {
		close(r.done)
	}
	return onTime
}

func (l *lane) record(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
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
	return l.breaker.failing() || l.unwritable.Load() && l.breaker.warm()
}
