package waiting

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Queues is the queues of a limiter's callers who are not yet admitted.
//
// Its promise: a queue is served in order of arrival, and only its head asks the store, so
// a crowd costs no more for each caller than one caller does. When an admission leaves
// room for those behind, they ask without waiting for each other's replies.
//
// Its trade-off: a costly head holds up cheap callers for whom there is room. If they
// could pass it, they would use up each unit as it came back, and it would starve.
//
// With 5 units that come back at 1 a second, and none left at first:
//
//	time  A (cost 3)      B (cost 1)      C (cost 1)
//	 0 s  refused: 3 s    joins
//	 1 s                  fits, but waits  joins
//	 3 s  admitted        refused: 1 s
//	 4 s                  admitted        refused: 1 s
//
// Each queue has a note of type N, in which its callers keep what they have learned.
// The zero value is ready to use, and lets one caller of each queue ask at a time.
type Queues[N any] struct {
	// MostAsking is how many callers of one queue may ask at once, where there is room for them.
	MostAsking int

	waiters atomic.Int64 // spares the lock while nobody waits

	mu     sync.Mutex // guards all the queues and their waiters too
	index  index[queue[N]]
	events uint64        // counts arrivals and notes, and so puts them in order
	polls  chan struct{} // holds an element for each poll of the last pollsEvery
}

// Room is how much more the limits would admit.
type Room struct {
	Cost, Requests, Permits int64
}

type queue[N any] struct {
	id         hashedID
	byArrival  []*entry[N] // with those who are asking, who are at or near the front
	byDeadline []*entry[N] // those who have one, with those in the queues that share this one

	asking  Room   // what those who are asking want
	room    Room   // as of the last reply, with the permits released here since
	replies uint64 // how many have been passed on

	wakes  uint64    // how often something may have come back
	unsure bool      // the last time, it was not certain
	heldBy *entry[N] // a head whose refusal says how long everybody waits at least

	note    N
	notedAt uint64
}

// Len returns how many callers are in the queues.
func (qs *Queues[N]) Len() int { return int(qs.waiters.Load()) }

// Note returns the note of a queue whose head has been refused, or else the newer of its own and its shared
// queue's, which another member may have written. It also reports whether anybody is in either.
func (qs *Queues[N]) Note(id, shared ID) (note N, ok bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	own, other := qs.find(id), qs.find(shared)
	return noteOf(own, other), own != nil || other != nil && len(other.byArrival) > 0
}

// find returns nil if nobody is in that queue, or watches it.
func (qs *Queues[N]) find(id ID) *queue[N] {
	if id == (ID{}) {
		return nil
	}
	return qs.index.get(qs.index.hash(id))
}

// noteOf takes nil for a queue that does not exist.
func noteOf[N any](own, shared *queue[N]) (note N) {
	switch {
	case own != nil && (shared == nil || own.heldBy != nil || own.notedAt > shared.notedAt):
		return own.note
	case shared != nil:
		return shared.note
	}
	return note
}

// Join puts a caller at the end of a queue. It must [Waiter.Leave]. A zero deadline is none.
//
// Several queues can draw on one limit, as a key's members do. Their heads then go through a shared
// queue too, by their arrival in the first, so that none of them starves. One whose longest wait is for
// something of its own leaves the shared queue meanwhile. A zero ID is none.
func (qs *Queues[N]) Join(id, shared ID, cost int64, deadline time.Time) *Waiter[N] {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.events++
	w := &Waiter[N]{own: qs.join(id, max(cost, 1), qs.events, make(chan struct{}, 1)), sharedID: shared} // A cost of 0 needs a unit too.
	if w.own.deadline = deadline; deadline.IsZero() {
		return w
	}
	if w.own.watch(w.own.queue); shared != (ID{}) {
		w.watches = qs.open(shared)
		w.own.watch(w.watches)
	}
	return w
}

func (qs *Queues[N]) join(id ID, cost int64, arrival uint64, nudged chan struct{}) *entry[N] {
	if qs.waiters.Add(1) == 1 {
		qs.polls = nil // A channel cannot be shared between the bubbles of testing/synctest.
	}
	e := &entry[N]{all: qs, queue: qs.open(id), cost: cost, arrival: arrival, nudged: nudged}
	e.queue.byArrival = insert(e.queue.byArrival, e, compareArrivals)
	return e
}

func (qs *Queues[N]) open(id ID) *queue[N] {
	hashed := qs.index.hash(id)
	q := qs.index.get(hashed)
	if q == nil {
		q = &queue[N]{id: hashed}
		qs.index.put(hashed, q)
	}
	return q
}

// closeIfEmpty keeps a queue that is only watched, but forgets its room, which nobody keeps up to date.
func (qs *Queues[N]) closeIfEmpty(q *queue[N]) {
	if len(q.byArrival) > 0 {
		return
	}
	if q.room = (Room{}); len(q.byDeadline) == 0 {
		qs.index.remove(q.id, q)
	}
}

// Wake tells the heads of a member's queues, and of its key's, that something has come back.
// If that is not sure, they poll in place of asking.
func (qs *Queues[N]) Wake(key, member string, sure bool) { qs.wake(key, member, sure, 0) }

// Released is Wake for a permit. Each lets one more caller ask, even while others still wait for their replies.
func (qs *Queues[N]) Released(key, member string) { qs.wake(key, member, true, 1) }

func (qs *Queues[N]) wake(key, member string, sure bool, permits int64) {
	if qs.Len() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, member := range slices.Compact([]string{member, ""}) {
		for _, q := range qs.index.of(key, member) {
			q.wakes++
			q.room.Permits = min(q.room.Permits, math.MaxInt64-permits) + permits
			q.unsure, q.heldBy = !sure, nil
			q.head().nudge()
		}
	}
}

// head returns the oldest caller that is not asking, or nil.
func (q *queue[N]) head() *entry[N] {
	for _, e := range q.byArrival {
		if !e.asking {
			return e
		}
	}
	return nil
}

// hasRoomFor takes those who are asking to be admitted, since the last reply may not count them yet.
func (q *queue[N]) hasRoomFor(e *entry[N]) bool {
	return q.asking.Requests < min(q.room.Requests, q.room.Permits) && e.cost <= q.room.Cost-q.asking.Cost
}

// turnAwayLate tells those who cannot meet their deadlines behind a refused head.
func (q *queue[N]) turnAwayLate(head *entry[N]) {
	until, n := head.refusal.Earliest, 0
	for n < len(q.byDeadline) && q.byDeadline[n].misses(until) {
		n++
	}
	kept := slices.DeleteFunc(q.byDeadline[:n:n], func(e *entry[N]) bool {
		if !head.holdsUp(e) {
			return false
		}
		e.earliest = until
		e.nudge()
		return true
	})
	q.byDeadline = q.byDeadline[n-len(kept):]
	copy(q.byDeadline, kept)
}

func compareArrivals[N any](a, b *entry[N]) int { return cmp.Compare(a.arrival, b.arrival) }

func compareDeadlines[N any](a, b *entry[N]) int {
	return cmp.Or(a.deadline.Compare(b.deadline), compareArrivals(a, b))
}

func insert[E any](sorted []E, e E, compare func(a, b E) int) []E {
	i, _ := slices.BinarySearchFunc(sorted, e, compare)
	return slices.Insert(sorted, i, e)
}

// remove moves the shorter side, so that it is quick at both ends. It does nothing if e is absent.
func remove[E any](sorted []E, e E, compare func(a, b E) int) []E {
	switch i, found := slices.BinarySearchFunc(sorted, e, compare); {
	case !found:
		return sorted
	case i > len(sorted)/2:
		return slices.Delete(sorted, i, i+1)
	default:
		copy(sorted[1:], sorted[:i])
		clear(sorted[:1])
		return sorted[1:]
	}
}
