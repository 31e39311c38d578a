package waiting

import (
	"cmp"
	"context"
	"time"
)

// All the queues together poll at most 2,000 times a second. They do so in groups,
// since a timer cannot keep a pace of half a millisecond.
const (
	pollsAtOnce = 20
	pollsEvery  = 10 * time.Millisecond
)

// Waiter is one caller in a queue. It calls [Waiter.Await], asks the store, and then calls
// [Waiter.Refused] or [Waiter.Leave]. It belongs to that caller's goroutine.
type Waiter[N any] struct {
	own      *entry[N]
	shared   *entry[N] // nil unless it stands in the shared queue too
	sharedID ID
	watches  *queue[N] // the shared queue, if it has a deadline: that one's head can make it Late from the start
}

// Refusal says when a refused caller should ask again. A zero time is never.
type Refusal struct {
	Due  time.Time // its wait is over
	Poll time.Time // it should check whether something has come back

	// Earliest is when it can go on at the earliest, if that is known.
	// Nobody behind it waits for that with a deadline that is no later.
	Earliest time.Time

	// EarliestFor, if not nil, says the same of a newcomer with another cost.
	EarliestFor func(cost int64) time.Time

	// Leaving means that it gives up. Then it holds up nobody, and its refusal says nothing of cheaper callers.
	Leaving bool

	// Shared means that it waits for what those in its shared queue need too. See [Queues.Join].
	Shared bool

	// Room is what the limits have left, for the caller's own queue and for the shared one. In the queue where
	// it waits, that must be too little for it, or it would ask again at once, for ever.
	Room, SharedRoom Room
}

// Reason is why [Waiter.Await] has returned.
type Reason uint8

const (
	asleep Reason = iota
	// Due means that the caller's wait is over.
	Due
	// Woken means that there may be room: it has not asked yet, or something has come back.
	Woken
	// Poll means that it should read the counters, and ask for room only if they have some.
	Poll
	// Late means that it cannot meet its deadline: see [Waiter.Earliest].
	Late
)

// Await blocks until the caller should talk to the store, or ctx ends.
func (w *Waiter[N]) Await(ctx context.Context) (Reason, error) {
	e, mayPoll := w.active(), false
	for ctx.Err() == nil {
		e.all.mu.Lock()
		reason, until, polls := Late, time.Time{}, chan struct{}(nil)
		if w.own.earliest.IsZero() {
			reason, until, polls = e.check(mayPoll)
		}
		e.all.mu.Unlock()
		if reason != asleep {
			return reason, nil
		}
		var timer <-chan time.Time
		if !until.IsZero() {
			timer = time.After(time.Until(until))
		}
		select {
		case polls <- struct{}{}: // A channel serves its senders in order, and forgets those who give up.
			mayPoll = true
			time.AfterFunc(pollsEvery, func() { <-polls })
		case <-e.nudged:
		case <-timer:
		case <-ctx.Done():
		}
	}
	return asleep, ctx.Err()
}

// active returns the entry that says when the caller may ask.
func (w *Waiter[N]) active() *entry[N] { return cmp.Or(w.shared, w.own) }

// Earliest returns when a caller that is [Late] could have gone on at the earliest. Otherwise it is zero.
func (w *Waiter[N]) Earliest() time.Time {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	return w.own.earliest
}

// Refused keeps the caller's position, and holds up those behind it.
func (w *Waiter[N]) Refused(r Refusal, note N) {
	own := w.own
	own.all.mu.Lock()
	defer own.all.mu.Unlock()
	own.setNote(note)
	switch {
	case !r.Shared:
		own.refuse(r, r.Room)
		if w.shared != nil {
			w.shared.queue.room = r.SharedRoom
			w.shared.leave()
			w.shared = nil
		}
		return
	case w.shared == nil:
		w.joinShared()
	default:
		w.shared.refuse(r, r.SharedRoom)
		w.shared.setNote(note)
	}
	// In its own queue it counts as asking, since what it waits for is the shared queue's to know.
	own.queue.room, own.queue.heldBy = r.Room, nil
}

// GiveWay is called before the caller asks for room. If it has a shared queue and is
// not in it, it joins that, and reports that it must call [Waiter.Await] again.
func (w *Waiter[N]) GiveWay() bool {
	if w.shared != nil || w.sharedID == (ID{}) {
		return false
	}
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	w.joinShared()
	return true
}

// joinShared enters as a newcomer, which asks when it is first. So it misses no wake-up from before.
func (w *Waiter[N]) joinShared() {
	w.shared = w.own.all.join(w.sharedID, w.own.cost, w.own.arrival, w.own.nudged)
}

// Arrival is lower for a caller that came earlier, and never 0.
func (w *Waiter[N]) Arrival() uint64 { return w.own.arrival }

// PassOn tells those behind how much room the caller has left them, in its own queue and in a shared one.
func (w *Waiter[N]) PassOn(own, shared Room, note N) {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	if w.own.passOn(own); w.shared != nil {
		w.shared.passOn(shared)
	}
	w.active().setNote(note)
	w.own.setNote(note)
}

// Leave takes the caller out of its queue.
func (w *Waiter[N]) Leave() {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	w.own.unwatch(w.own.queue)
	w.own.unwatch(w.watches)
	w.shared.leave()
	w.own.leave()
}

// Note is [Queues.Note] for the caller's queues.
func (w *Waiter[N]) Note() N {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	return noteOf(w.own.queue, w.own.all.find(w.sharedID))
}
