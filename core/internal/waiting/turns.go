package waiting

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Turns is the queues of a limiter's callers whom a leaky bucket has admitted with a delay.
//
// Its promise: the time that callers book in the store belongs to their queue, and always goes to
// the oldest that still waits. So one that leaves makes no hole. Those behind it move up, and
// the queue's last turn is spare. That goes back to the store, unless somebody else has booked
// behind it. Then it stays for the next newcomer.
//
// Its trade-off: a turn cannot go to another replica, and is lost if nobody here wants it in time.
//
// At 1 unit a second, where x is another replica's:
//
//	                       1 s  2 s  3 s  4 s
//	A, B and C book          A    B    C
//	A leaves                 B    C             3 s goes back to the store
//	x books                  B    C    x
//	B leaves                 C    -    x        2 s is spare
//	D claims it; E books     C    D    x    E
//
// The zero value is ready to use.
type Turns struct {
	withSpares atomic.Int64 // how many queues have a spare turn; spares the lock while there is none

	mu    sync.Mutex // guards all the queues and their turns too
	index index[turnQueue]
}

// Booked is what the store said when it admitted a caller with a delay.
type Booked struct {
	// End is when the bucket will be empty, by the store's clock in Unix microseconds. The store's time plus
	// Delay would not place the booking exactly, since a store may read its clock before its turn at the bucket.
	End   int64
	Delay time.Duration
	Units int64
	Mark  algorithm.Mark

	Asked Asked
}

// Asked says when a caller in a queue asked the store. It is zero for one that is in none.
type Asked struct {
	Arrival uint64 // its [Waiter.Arrival]
	At      time.Time
}

// Refund gives back the units that end at a mark, if they are the last in the bucket. It returns the
// bucket's new mark if the store took them, and the same mark if it did not. If nobody knows, it returns zero.
type Refund func(units int64, mark algorithm.Mark) algorithm.Mark

// Turn is one caller's wait for its time.
type Turn struct {
	queue *turnQueue
	ctx   context.Context
	units int64
	start int64         // of the turn that it came with, by the store's clock
	come  chan struct{} // closed when its time has come

	asked Asked

	waits bool
	since time.Time
	delay time.Duration
	mark  algorithm.Mark
}

// HasSpares reports whether [Turns.Claim] could find anything.
func (ts *Turns) HasSpares() bool { return ts.withSpares.Load() > 0 }

// Claim returns a spare turn that comes within maxDelay, or nil. Its caller books nothing in the store.
func (ts *Turns) Claim(ctx context.Context, id ID, units int64, maxDelay time.Duration) *Turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	q, now := ts.index.get(ts.index.hash(id)), time.Now()
	if q == nil || units == 0 {
		return nil
	}
	if q.advance(now); q.spare < units {
		return nil
	}
	used, _ := q.used()
	from, _, ok := q.bookings.fit(used, units)
	if !ok {
		return nil
	}
	b, offset := &q.bookings[from.index], q.pace.span(from.offset)
	delay := b.at.Add(offset).Sub(now)
	if delay > maxDelay {
		return nil
	}
	t := q.newTurn(ctx, units, b.start+offset.Microseconds(), now, delay)
	q.turns = append(q.turns, t)
	q.advance(now)
	return t
}

// Book adds a caller, and the time that the store has given it, to a queue.
func (ts *Turns) Book(ctx context.Context, id ID, pace Pace, booked Booked) *Turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	hashed, now := ts.index.hash(id), time.Now()
	b := booking{now.Add(booked.Delay), booked.End - pace.span(booked.Units).Microseconds(), booked.End, booked.Units, booked.Mark}
	if q := ts.index.get(hashed); q != nil {
		q.advance(now) // That may end it.
	}
	fresh := func() *turnQueue { return &turnQueue{all: ts, id: hashed, pace: pace, units: b.units} }
	if b.units > 0 {
		if ts.index.get(hashed) == nil {
			ts.index.put(hashed, fresh())
		}
		if t := ts.index.get(hashed).book(ctx, b, booked.Asked, now); t != nil {
			return t
		}
	}
	// A cost of 0 has no time to pass on. It waits by itself, as does a caller that would upset the queue.
	return fresh().book(ctx, b, booked.Asked, now)
}

// Forget is called when an owner's buckets are emptied. Those who wait keep their times, but pass on none to newcomers.
func (ts *Turns) Forget(key, member string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, q := range ts.index.of(key, member) {
		ts.index.remove(q.id, q)
	}
}

// Delay returns how long the caller expects to wait or, after [Turn.Wait], how long it did.
func (t *Turn) Delay() time.Duration {
	t.queue.all.mu.Lock()
	defer t.queue.all.mu.Unlock()
	return t.delay
}

// Wait blocks until the caller's time has come, and returns the mark under which the units of
// that time can be given back, which is zero if they cannot. If its context ends first, it leaves.
func (t *Turn) Wait(refund Refund) (algorithm.Mark, error) {
	select {
	case <-t.come:
	case <-t.ctx.Done():
		t.Leave(refund)
	}
	select {
	case <-t.come:
		return t.mark, nil
	default:
		return algorithm.Mark{}, t.ctx.Err()
	}
}

// Leave lets those behind the caller move up, and offers the queue's spare time to the store.
// refund may be called after Leave has returned.
func (t *Turn) Leave(refund Refund) {
	q := t.queue
	q.all.mu.Lock()
	now := time.Now()
	q.advance(now)
	q.drop(t)
	q.moved = true
	q.advance(now)
	spare := q.cutSpare()
	q.all.mu.Unlock()
	q.giveBack(spare, refund)
}
