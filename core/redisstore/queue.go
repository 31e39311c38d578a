package redisstore

import "time"

// waiter is something that waits in a queue on behalf of a caller.
type waiter interface {
	waitingSince() time.Time
	isAbandoned() bool
}

// queue serves the oldest first, until that one has used a third of its timeout.
// Then it serves the newest first. In order, an overloaded queue would send each
// call just too late for its caller, and the server would work for nobody.
type queue[W waiter] struct {
	timeout time.Duration
	waiters []W
}

func (q *queue[W]) len() int {
	q.dropAbandoned()
	return len(q.waiters)
}

func (q *queue[W]) push(w W) { q.waiters = append(q.waiters, w) }

// pop needs a queue whose len has just been found not to be 0.
func (q *queue[W]) pop(now time.Time) W {
	if now.Sub(q.waiters[0].waitingSince()) > q.timeout/3 {
		return q.popNewest()
	}
	return q.popOldest()
}

func (q *queue[W]) dropAbandoned() {
	for len(q.waiters) > 0 && q.waiters[0].isAbandoned() {
		q.popOldest()
	}
	for len(q.waiters) > 0 && q.waiters[len(q.waiters)-1].isAbandoned() {
		q.popNewest()
	}
}

func (q *queue[W]) popOldest() (w W) {
	w, q.waiters[0] = q.waiters[0], w
	q.waiters = q.waiters[1:]
	return w
}

func (q *queue[W]) popNewest() (w W) {
	last := len(q.waiters) - 1
	w, q.waiters[last] = q.waiters[last], w
	q.waiters = q.waiters[:last]
	return w
}
