package redisstore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/overload"
)

const (
	maxBatch = 128    // calls in one trip
	maxQueue = 16_384 // calls that wait for a trip

	// How many trips each track may have under way, if the client's pool allows.
	calmTrips    = 12
	crowdedTrips = 4
	nearTrips    = 3

	// A track's last few trips leave at even intervals: see lane.spacing.
	spacedTrips = 4

	// A client with ContextTimeoutEnabled may go on this long with a trip that has
	// timed out, since it may be setting up the connection that the next will use.
	overtime = 5 * time.Second
)

// lane carries the calls to one server. A trip is one round trip, with a pipeline
// of calls. A call starts a trip at once unless several are under way, and then it
// shares the next one. So load makes larger trips, and not longer waits.
//
// Trips run on goroutines of their own, because by default go-redis ignores
// deadlines, and a caller must not wait for it.
type lane struct {
	server  *server
	timeout time.Duration

	mu      sync.Mutex
	calm    track
	crowded track // for keys with many calls under way, which must not fill the calm one
	health  health
}

// track is a queue of calls, and the workers that take them on trips.
type track struct {
	queue      queue[*call]
	workers    int
	maxWorkers int
	boarding   bool      // a worker is about to take what is queued
	departed   time.Time // when the latest trip left
}

func newLane(server *server, timeout time.Duration) *lane {
	l := &lane{server: server, timeout: timeout, health: health{timeout: timeout}}
	l.calm.queue.timeout, l.crowded.queue.timeout = timeout, timeout
	l.crowded.maxWorkers = max(min(crowdedTrips, server.poolSize/4), 1)
	l.calm.maxWorkers = max(min(calmTrips, server.poolSize-l.crowded.maxWorkers), 1)
	return l
}

// carry takes c to the server and back, or gives up when p runs out.
func (l *lane) carry(p *patience, c *call, crowded bool) error {
	c.lane = l
	t := &l.calm
	if crowded {
		t = &l.crowded
	}
	if err := p.ctx.Err(); err != nil {
		return notRun(err)
	}
	if !crowded && l.goAlone(p, c) {
		return c.err
	}
	if err := l.enqueue(t, c); err != nil {
		return notRun(err)
	}
	err := p.await(c.done)
	select {
	case <-c.done:
		return c.err
	default:
	}
	if errors.Is(err, errTimeout) {
		l.mu.Lock()
		l.health.noteSilence(p.start)
		l.mu.Unlock()
	}
	if c.abandon() {
		return notRun(err)
	}
	return err
}

func (l *lane) enqueue(t *track, c *call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.queue.len() >= maxQueue {
		return errQueueFull
	}
	if err := l.health.admit(); err != nil {
		return err
	}
	t.queue.push(c)
	l.startWorker(t)
	return nil
}

// startWorker sees to it that the queue is taken, if the track may make another trip.
func (l *lane) startWorker(t *track) {
	if t.boarding || t.queue.len() == 0 || t.workers >= l.allowedTrips(t) {
		return
	}
	t.workers++
	t.boarding = true
	go l.work(t, t.workers > 1 && l.health.isNear())
}

func (l *lane) allowedTrips(t *track) int {
	switch {
	case l.health.failures > 0:
		return 1
	case l.health.isNear(): // a wait is short then, and larger trips cost both sides less
		return min(t.maxWorkers, nearTrips)
	}
	return t.maxWorkers
}

// work makes trips until the queue is empty.
func (l *lane) work(t *track, gather bool) {
	for {
		if gather {
			runtime.Gosched() // callers that are about to ask can share this trip
		}
		time.Sleep(l.spacing(t))
		start, batch := time.Now(), l.board(t)
		if len(batch) == 0 || !l.trip(t, batch) {
			return
		}
		// After a slow trip the processor may be busy, and giving way would take long too.
		gather = len(batch) > 1 && time.Since(start) < l.timeout/10
	}
}

// spacing returns how long the next trip should wait for more calls. If a burst sent
// all of a track's trips off together, the next call would wait a whole round trip for
// one to come back. So the last four leave a quarter of a round trip apart.
func (l *lane) spacing(t *track) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	spaced := min(spacedTrips, t.maxWorkers)
	if queued := t.queue.len(); queued == 0 || queued >= maxBatch || t.workers <= max(t.maxWorkers-spaced, 1) || l.health.isNear() {
		return 0
	}
	return min(l.health.lastTrip, l.timeout)/time.Duration(spaced) - time.Since(t.departed)
}

// board takes the calls for a trip. With none, the worker must end.
func (l *lane) board(t *track) (batch []*call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch = make([]*call, 0, min(t.queue.len(), maxBatch))
	for now := time.Now(); t.queue.len() > 0 && len(batch) < maxBatch; {
		batch = append(batch, t.queue.pop(now))
	}
	if t.boarding = false; len(batch) == 0 {
		t.workers--
	} else {
		t.departed = time.Now()
	}
	l.startWorker(t)
	return batch
}

// trip sends a batch, and reports whether this goroutine is still a worker. One
// whose trip outlasts the timeout is replaced, but its reply still counts.
func (l *lane) trip(t *track, batch []*call) (onTime bool) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout+overtime)
	defer cancel()
	watchdog := time.AfterFunc(l.timeout, func() {
		cancel()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.health.noteFailure(errTimeout, start)
		t.workers--
		l.startWorker(t)
	})
	l.server.send(ctx, batch)
	onTime = watchdog.Stop()

	l.mu.Lock()
	l.health.noteTrip(batch, start)
	t.boarding = t.boarding || onTime
	l.mu.Unlock()
	for _, c := range batch {
		close(c.done)
	}
	return onTime
}

// blameBacklog is given the error of a decision that began at start, among many others of
// its key. If the server was answering in time meanwhile, it marks the error as overload
// and not an outage. No FailureMode admits an overloaded request.
func (l *lane) blameBacklog(err error, start time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A call that was sent may have met the start of an outage, so only a recent reply
	// counts. A healthy server's replies can be a round trip apart.
	h := &l.health
	answering := h.punctual.After(start) && (errors.Is(err, core.ErrUnavailable) || time.Since(h.punctual) < l.timeout/3+h.lastTrip)
	if errors.Is(err, errTimeout) && answering || errors.Is(err, errQueueFull) && !l.health.failing() {
		return fmt.Errorf("%w: the key has more calls waiting than the server can answer: %w", overload.Err, err)
	}
	return err
}

func (l *lane) failing() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.health.failing()
}
