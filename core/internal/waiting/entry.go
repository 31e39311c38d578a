package waiting

import "time"

// entry is a caller's position in one queue. Its methods need the lock of the queues.
type entry[N any] struct {
	all      *Queues[N]
	queue    *queue[N]
	cost     int64
	deadline time.Time // zero in a shared queue
	arrival  uint64
	nudged   chan struct{} // says that it should check its queue again

	asking   bool
	wakes    uint64 // the queue's, when it last began to ask
	replies  uint64 // likewise
	refused  bool
	refusal  Refusal
	earliest time.Time // set when that is too late for its deadline
}

// check lets the caller ask if it may. Otherwise it says until when to sleep and, if a poll
// is due, the channel in which to wait for the right to one.
func (e *entry[N]) check(mayPoll bool) (reason Reason, until time.Time, polls chan struct{}) {
	qs, q, r := e.all, e.queue, &e.refusal
	now := time.Now()
	reached := func(t time.Time) bool { return !t.IsZero() && !now.Before(t) }
	switch {
	case q.head() != e, q.asking.Requests > 0 && (!q.hasRoomFor(e) || q.asking.Requests >= int64(qs.MostAsking)):
		return asleep, until, nil
	case reached(r.Due):
		reason = Due
	case !e.refused, q.hasRoomFor(e), e.wakes != q.wakes && !q.unsure:
		reason = Woken
	case e.wakes != q.wakes, mayPoll:
		reason = Poll
	case reached(r.Poll):
		if qs.polls == nil {
			qs.polls = make(chan struct{}, pollsAtOnce)
		}
		return asleep, r.Due, qs.polls
	case r.Poll.IsZero(), !r.Due.IsZero() && r.Due.Before(r.Poll):
		return asleep, r.Due, nil
	default:
		return asleep, r.Poll, nil
	}
	e.wakes = q.wakes
	e.setAsking(true)
	if next := q.head(); next != nil && q.hasRoomFor(next) {
		next.nudge()
	}
	return reason, until, nil
}

func (e *entry[N]) refuse(r Refusal, room Room) {
	q := e.queue
	e.setAsking(false)
	e.refused, e.refusal, q.room = true, r, room
	if head := q.head(); head != e {
		head.nudge() // It may have been waiting for this reply.
	} else if e.wakes == q.wakes { // Otherwise the refusal may be out of date already.
		q.heldBy = e
		q.turnAwayLate(e)
	}
}

// watch lets the heads of q tell the caller when it cannot meet its deadline, the present one at once.
func (e *entry[N]) watch(q *queue[N]) {
	if q.byDeadline = insert(q.byDeadline, e, compareDeadlines); q.heldBy == nil {
		return
	}
	var earliest time.Time
	if q.heldBy.holdsUp(e) {
		earliest = q.heldBy.refusal.Earliest
	}
	if earliestFor := q.heldBy.refusal.EarliestFor; earliestFor != nil && earliestFor(e.cost).After(earliest) {
		earliest = earliestFor(e.cost)
	}
	if e.misses(earliest) && earliest.After(e.earliest) {
		e.earliest = earliest
	}
}

// unwatch does nothing for a nil queue.
func (e *entry[N]) unwatch(q *queue[N]) {
	if q != nil {
		q.byDeadline = remove(q.byDeadline, e, compareDeadlines)
		e.all.closeIfEmpty(q)
	}
}

func (e *entry[N]) misses(t time.Time) bool { return !e.deadline.IsZero() && !e.deadline.After(t) }

// holdsUp reports whether another must wait as long as a refused head.
func (e *entry[N]) holdsUp(other *entry[N]) bool {
	return other.arrival > e.arrival && (other.cost >= e.cost || !e.refusal.Leaving)
}

func (e *entry[N]) setNote(note N) {
	e.all.events++
	e.queue.note, e.queue.notedAt = note, e.all.events
}

// leave does nothing for a nil entry.
func (e *entry[N]) leave() {
	if e == nil {
		return
	}
	qs, q := e.all, e.queue
	qs.waiters.Add(-1)
	e.setAsking(false)
	q.byArrival = remove(q.byArrival, e, compareArrivals)
	if q.heldBy == e {
		q.heldBy = nil
	}
	q.head().nudge()
	qs.closeIfEmpty(q)
}

func (e *entry[N]) setAsking(asking bool) {
	switch q := e.queue; {
	case asking && !e.asking:
		q.asking = Room{Cost: q.asking.Cost + e.cost, Requests: q.asking.Requests + 1}
		e.replies = q.replies
	case !asking && e.asking:
		q.asking = Room{Cost: q.asking.Cost - e.cost, Requests: q.asking.Requests - 1}
	}
	e.asking = asking
}

// passOn sets the queue's room. Replies to calls that overlap come in any order, so of those the
// one that leaves less counts. Otherwise too many would ask at once, and a later one might win.
func (e *entry[N]) passOn(room Room) {
	q := e.queue
	if q.replies != e.replies {
		room.Cost, room.Requests = min(room.Cost, q.room.Cost), min(room.Requests, q.room.Requests)
	}
	q.room, q.replies = room, q.replies+1
}

// nudge does nothing for a nil entry.
func (e *entry[N]) nudge() {
	if e == nil {
		return
	}
	select {
	case e.nudged <- struct{}{}:
	default:
	}
}
