package pipe

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/queue"
)

const (
	// Together the tracks need 16 connections, which the client's default pool has on two cores.
	// All their trips, when full, keep a server busy for about a third of the default timeout.
	calmTrips, calmBatch       = 12, 128
	crowdedTrips, crowdedBatch = 4, 256

	// A server could not work off a longer queue within the default timeout.
	maxQueue = 16_384

	// A server is near if a round trip can take less than the shortest sleep. Waiting for a trip
	// then costs less than making one. So until the queue holds a full batch, a track has only
	// as many as keep both sides busy: one being written, one at the server, one being read.
	near                 = time.Millisecond
	nearTrips, nearBatch = 3, 32

	// If a burst sent all of a track's trips off together, the next call would wait a whole round
	// trip for one to come back. So the last four leave a quarter of a round trip apart.
	spacedTrips = 4

	// A round trip is recent for a second, and on a quiet lane for a few trips, so that one slow
	// reply does not pass for the server's distance.
	recentTrips = 3
)

// Lane carries the commands to one server. A command starts a trip at once unless many
// are under way, and then it shares the next. So load makes larger trips, not longer waits.
type Lane struct {
	pipe *Pipe
	node *redis.Client // the client of this server alone; nil if that is unknown
	pool int           // how many connections the client may have to the server

	tripBeats atomic.Int64 // how long the last punctual trip took
	punctual  atomic.Int64 // the count of beats when it came back

	mu            sync.Mutex
	calm, crowded track
	inUse         int           // connections that trips and probes hold or wait for
	distance      time.Duration // the quickest recent round trip, which load hardly lengthens
	measured      time.Time     // when that was
	slower        int           // how many trips since then have taken longer
	health        health
	probes        probes
	connecting    connecting
}

// track is a queue of calls, and the trips that take them.
type track struct {
	maxTrips, maxBatch int

	queue    queue.Queue[*call]
	trips    int       // under way, and not overdue
	boarding int       // those of them that have yet to take their calls
	departed time.Time // when the latest took them
}

func newLane(p *Pipe, node *redis.Client) *Lane {
	l := &Lane{pipe: p, node: node, distance: near, slower: recentTrips, pool: 2 * (calmTrips + crowdedTrips)} // Half of those may be overdue.
	if node != nil {
		o := node.Options()
		l.pool, l.probes.tls = min(o.PoolSize, cmp.Or(max(o.MaxActiveConns, 0), o.PoolSize)), o.TLSConfig != nil
	}
	l.crowded = track{maxTrips: max(min(crowdedTrips, l.pool/4), 1), maxBatch: crowdedBatch}
	l.calm = track{maxTrips: max(min(calmTrips, l.pool-l.crowded.maxTrips), 1), maxBatch: calmBatch}
	l.punctual.Store(-patience)
	return l
}

// enqueue returns the round of the server's health in which the call begins. The breaker
// is not asked about a command that is sent again, since it has let that through already.
func (l *Lane) enqueue(c *call, again bool) (round int64, err error) {
	t := &l.calm
	if c.Crowded {
		t = &l.crowded
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.queue.Len() >= maxQueue {
		return 0, ErrQueueFull
	}
	if !again && !l.health.admits() {
		return 0, l.health.cause
	}
	t.queue.Push(c)
	l.startTrip(t)
	return l.health.round, nil
}

// release takes one off a count of trips or connections, and lets the tracks use the room.
// The one that has waited longer goes first, since the pool may have room for only one.
func (l *Lane) release(count *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*count--
	if l.crowded.departed.Before(l.calm.departed) {
		l.startTrip(&l.crowded)
	}
	l.startTrip(&l.calm)
	l.startTrip(&l.crowded)
}

// startTrip is called with the lock held. It does nothing if no trip is needed or allowed.
func (l *Lane) startTrip(t *track) {
	trips, batch := l.bounds(t)
	if t.queue.Len() <= t.boarding*batch || t.trips >= trips || l.inUse >= l.pool {
		return
	}
	var wait time.Duration
	if spaced := min(spacedTrips, trips); l.distance >= near && t.queue.Len() < batch && t.trips >= max(trips-spaced, 1) {
		wait = min(l.distance, l.pipe.timeout)/time.Duration(spaced) - time.Since(t.departed)
	}
	t.boarding++
	t.trips++
	l.withConnection(func() {
		time.Sleep(wait)
		l.board(t).run()
	})
}

// withConnection is called with the lock held. It starts a goroutine that counts against the pool.
func (l *Lane) withConnection(f func()) {
	l.inUse++
	go func() {
		defer l.release(&l.inUse)
		f()
	}()
}

// bounds returns how many trips a track may have at present, and how many calls in each.
func (l *Lane) bounds(t *track) (trips, batch int) {
	switch {
	case l.health.failures > 0:
		return 1, t.maxBatch
	case l.distance < near && t.queue.Len() < t.maxBatch:
		return min(t.maxTrips, nearTrips), nearBatch
	}
	return t.maxTrips, t.maxBatch
}

// board takes the calls for a trip. There are none if their callers have given up meanwhile.
func (l *Lane) board(t *track) *trip {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.boarding, t.departed = t.boarding-1, time.Now()
	trip := &trip{lane: l, track: t, round: l.health.round, began: l.pipe.beats.count.Load(), departed: t.departed}
	for _, batch := l.bounds(t); len(trip.calls) < batch; {
		c, ok := t.queue.Pop()
		if !ok {
			break
		}
		c.trip, trip.calls = trip, append(trip.calls, c)
	}
	l.startTrip(t)
	return trip
}
