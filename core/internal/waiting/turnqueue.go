package waiting

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// turnQueue is the callers of one leaky bucket, and their bookings. Laid into the
// bookings one after another, the callers always fit.
type turnQueue struct {
	all  *Turns
	id   hashedID
	pace Pace

	bookings bookings
	turns    []*Turn // oldest first, with some that have left
	waiting  int     // how many have not
	spare    int64   // the units booked, less those that callers wait for

	units int64 // of the first booking
	mixed bool  // some booking has had another size
	moved bool  // some caller has left, so that the others may not be in their own bookings
	gaps  int   // between the bookings

	timer     *time.Timer
	counted   bool // in Turns.withSpares
	refunding bool
}

func (q *turnQueue) newTurn(ctx context.Context, units, start int64, now time.Time, delay time.Duration) *Turn {
	q.waiting++
	q.spare -= units
	q.mixed = q.mixed || units != q.units
	return &Turn{queue: q, ctx: ctx, units: units, start: start, come: make(chan struct{}), waits: true, since: now, delay: delay}
}

// book returns nil, and changes nothing, if the callers would no longer fit.
func (q *turnQueue) book(ctx context.Context, b booking, asked Asked, now time.Time) *Turn {
	t := q.newTurn(ctx, b.units, b.start, now, b.at.Sub(now))
	t.asked = asked
	// Replies can overtake each other. The caller goes where the store has put it, which it can surely wait for.
	i, j := q.bookings.after(b.start), len(q.turns)
	overtaken := len(q.bookings) - i
	for j > max(len(q.turns)-overtaken, 0) && q.turns[j-1].start > b.start {
		j--
	}
	q.turns = slices.Insert(q.turns, j, t)
	if !q.insert(i, b) {
		q.drop(t)
		return nil
	}
	for i := j - 1; i >= 0 && q.turns[i].overtook(t); i-- {
		if q.swap(i, j) {
			j = i
		}
	}
	for i := j + 1; i < len(q.turns) && t.overtook(q.turns[i]); i++ {
		if q.swap(j, i) {
			j = i
		}
	}
	q.advance(now)
	return t
}

// overtook reports whether another caller, who is behind t, arrived first and asked the store together with it.
func (t *Turn) overtook(other *Turn) bool {
	return other.asked.Arrival != 0 && other.asked.Arrival < t.asked.Arrival && other.asked.At.Before(t.since)
}

// swap exchanges the caller at index i with a later one at j, and reports whether it
// did. It does not swap unequal turns, or a caller that might then miss its deadline.
func (q *turnQueue) swap(i, j int) bool {
	a, b := q.turns[i], q.turns[j]
	if a.units != b.units {
		return false
	}
	if deadline, ok := a.ctx.Deadline(); ok && !deadline.After(q.bookings[len(q.bookings)-1].latestTurn(a.units, q.pace)) {
		return false
	}
	q.turns[i], q.turns[j], a.start, b.start = b, a, b.start, a.start
	return true
}

// insert adds bookings at an index, unless the callers would then no longer fit.
func (q *turnQueue) insert(i int, added ...booking) bool {
	isLast := i == len(q.bookings)
	q.replace(i, i, added...)
	if !isLast {
		if _, fit := q.used(); !fit {
			q.replace(i, i+len(added))
			return false
		}
	}
	q.bookings.alignTimes(i + len(added))
	return true
}

// replace puts other bookings in place of those from i up to j, and keeps the counts.
func (q *turnQueue) replace(i, j int, others ...booking) {
	q.spare += bookings(others).units() - q.bookings[i:j].units()
	q.gaps -= q.bookings.gapsAround(i, j)
	if i == 0 && len(others) == 0 {
		q.bookings = q.bookings[j:] // Moving the rest would take time in proportion to the queue.
	} else {
		q.bookings = slices.Replace(q.bookings, i, j, others...)
	}
	q.gaps += q.bookings.gapsAround(i, i+len(others))
}

// drop does nothing for a caller that no longer waits.
func (q *turnQueue) drop(t *Turn) {
	if !t.waits {
		return
	}
	t.waits = false
	q.waiting--
	q.spare += t.units
	if len(q.turns) > 2*q.waiting { // Removing each at once would take time in proportion to the queue.
		q.turns = slices.DeleteFunc(q.turns, func(t *Turn) bool { return !t.waits })
	}
}

// used returns where the last caller's turn ends, and whether all of them fit. It goes through the
// callers only if unequal ones have moved up and there are gaps, since a turn cannot lie across one.
func (q *turnQueue) used() (end position, fit bool) {
	switch {
	case !q.mixed, !q.moved: // Each caller fills one booking.
		return position{index: q.waiting}, true
	case q.gaps == 0:
		return q.bookings.beforeEnd(q.spare), true
	}
	for _, t := range q.turns {
		if !t.waits {
			continue
		}
		if _, end, fit = q.bookings.fit(end, t.units); !fit {
			return end, false
		}
	}
	return end, true
}

// advance lets go those whose time has come, forgets the time that has passed unused, and sets the timer.
func (q *turnQueue) advance(now time.Time) {
	var next time.Time
	for len(q.turns) > 0 && next.IsZero() {
		t := q.turns[0]
		if !t.waits {
			q.turns[0], q.turns = nil, q.turns[1:]
			continue
		}
		switch from, to, _ := q.bookings.fit(position{}, t.units); {
		case q.bookings[from.index].at.After(now):
			next = q.bookings[from.index].at
		case t.ctx.Err() != nil: // Its goroutine has not yet had the processor to leave.
			q.drop(t)
			q.moved = true
		default:
			end := q.bookings.split(to, q.pace)
			t.delay, t.mark = max(q.bookings[from.index].at.Sub(t.since), 0), q.bookings[end-1].mark
			q.drop(t)
			q.replace(0, end)
			close(t.come)
		}
	}
	for len(q.bookings) > 0 && q.bookings[0].at.Before(now) {
		q.replace(0, 1)
	}
	if next.IsZero() && len(q.bookings) > 0 {
		next = q.bookings[len(q.bookings)-1].at.Add(1)
	}
	q.schedule(next, now)
}

// schedule ends the queue if nothing is left of it, which a zero time says.
func (q *turnQueue) schedule(next, now time.Time) {
	ts := q.all
	switch hasSpare := q.spare > 0; {
	case hasSpare && !q.counted:
		ts.withSpares.Add(1)
	case !hasSpare && q.counted:
		ts.withSpares.Add(-1)
	}
	q.counted = q.spare > 0

	switch {
	case next.IsZero():
		q.timer.Stop()
		if !q.refunding {
			ts.index.remove(q.id, q)
		}
	case q.timer == nil:
		q.timer = time.AfterFunc(next.Sub(now), func() {
			ts.mu.Lock()
			defer ts.mu.Unlock()
			q.advance(time.Now())
		})
	default:
		q.timer.Reset(next.Sub(now))
	}
}

// cutSpare takes the spare time at the queue's end out of it, back to the last gap. Each refund
// changes the mark that the next needs, so it returns nothing while one is under way.
func (q *turnQueue) cutSpare() bookings {
	if q.refunding || q.spare == 0 || q.bookings[len(q.bookings)-1].mark == (algorithm.Mark{}) {
		return nil
	}
	used, _ := q.used()
	first := q.bookings.split(used, q.pace)
	i := max(len(q.bookings)-1, first)
	for i > first && q.bookings[i-1].adjoins(&q.bookings[i]) {
		i--
	}
	spare := slices.Clone(q.bookings[i:])
	q.replace(i, len(q.bookings))
	q.refunding = len(spare) > 0
	return spare
}

// giveBack calls the store, and so must not hold the lock.
func (q *turnQueue) giveBack(spare bookings, refund Refund) {
	if len(spare) == 0 {
		return
	}
	last := &spare[len(spare)-1]
	mark := refund(spare.units(), last.mark)

	q.all.mu.Lock()
	defer q.all.mu.Unlock()
	now := time.Now()
	q.advance(now)
	switch i := q.bookings.after(spare[0].start - 1); {
	case mark == last.mark:
		last.mark = algorithm.Mark{} // The store is not asked again about the same turn.
		q.insert(i, slices.DeleteFunc(spare, func(b booking) bool { return b.at.Before(now) })...)
	case i > 0 && q.bookings[i-1].adjoins(&spare[0]):
		q.bookings[i-1].mark = mark
	}
	q.refunding = false
	q.advance(now)
	if more := q.cutSpare(); len(more) > 0 { // Others have left meanwhile, and this caller need not wait for their refund.
		go q.giveBack(more, refund)
	}
}
