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
	shared   *entry[N] // see Refusal.Shared
	sharedID ID
}

// Refusal says when a refused caller should ask again. A zero time is never.
type Refusal struct {
	Due  time.Time // its wait is over
	Poll time.Time // it should check whether something has come back

	// Earliest is when it can go on at the earliest, if that is known.
	// Nobody behind it waits for that with a deadline that is no later.
	Earliest time.Time

	// Shared is set if the heads of other queues lack the same thing, as members do who have used up
	// their key's limit. They would all ask whenever one unit came back. So they wait in this
	// second queue, by their arrival in the first, and hold up their own queues meanwhile.
	Shared ID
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
		reason, until, polls := e.check(mayPoll)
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

// Earliest returns when a caller that is [Late] could have gone on at the earliest.
func (w *Waiter[N]) Earliest() time.Time { return w.active().earliest }

// Refused keeps the caller's position, and holds up those behind it.
func (w *Waiter[N]) Refused(r Refusal, note N) {
	own := w.own
	own.all.mu.Lock()
	defer own.all.mu.Unlock()
	own.refuse(r)
	switch {
	case r.Shared != w.sharedID:
		w.shared.leave()
		if w.shared, w.sharedID = nil, r.Shared; r.Shared != (ID{}) {
			// It enters as a newcomer, which asks when it is first. So it misses no wake-up from before.
			w.shared = own.all.join(r.Shared, own.cost, own.deadline, own.arrival)
		}
	case w.shared != nil:
		w.shared.refuse(r)
	}
	own.queue.note, w.active().queue.note = note, note
}

// PassOn tells those behind how much room the caller has left them, in its own queue and in a shared one.
func (w *Waiter[N]) PassOn(own, shared Room, note N) {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	w.active().queue.room, w.active().queue.note = shared, note
	w.own.queue.room, w.own.queue.note = own, note
}

// Leave takes the caller out of its queue.
func (w *Waiter[N]) Leave() {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	w.shared.leave()
	w.own.leave()
}

// Note returns the note of the caller's queue.
func (w *Waiter[N]) Note() N {
	w.own.all.mu.Lock()
	defer w.own.all.mu.Unlock()
	return w.active().queue.note
}
