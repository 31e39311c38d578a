// Package fair decides which request gets a gate's next slot, and which one is turned
// away. It has no lock and no clock: core.Gate adds those.
package fair

import "slices"

// Key stands for whoever sends a request.
type Key uint64

// Queue shares slots by the rule known as max-min fairness, and when it is full it
// does what is known as longest queue drop. W is a request that waits.
//
// Its promise: no slot is idle while a request waits. A freed slot goes to the waiting key
// that has the fewest running, so a light key gets ahead of a heavy one's whole backlog.
// Of equal keys, it goes to the one that has waited longest with that many running.
// If too many wait, the key with the most waiting loses its oldest.
//
// Its trade-off: it takes no slot back, so it is fair only as fast as requests end.
//
// With 2 slots and room for 3 to wait, where a1 is key a's first request:
//
//	event        running  waiting   why
//	a1, a2 come  a1 a2              nobody else wants a slot
//	a3, a4 come  a1 a2    a3 a4
//	b1 comes     a1 a2    a3 a4 b1
//	b2 comes     a1 a2    a4 b1 b2  a and b would have two waiting each, and a3 is the oldest
//	a1 ends      a2 b1    a4 b2     a has one running, and b has none
//	a2 ends      b1 a4    b2        now it is the other way round
type Queue[W comparable] struct {
	Slots int // may be changed at any time, followed by calls of Next
	room  int

	Running, Waiting int // only to be read

	running map[Key]int          // without the keys that have none
	queues  map[Key]*keyQueue[W] // without the keys that have nobody waiting
	events  uint64               // counts up, and so tells which of two things came first

	toServe, toShed ranking[W]
}

// keyQueue is one key's waiting requests.
type keyQueue[W comparable] struct {
	key     Key
	waiters []waiter[W] // oldest first
	running int
	since   uint64 // when it began to wait with that many running
	ranks   [2]int // where it stands in each ranking
}

type waiter[W comparable] struct {
	request W
	arrived uint64
}

// New returns an empty queue, in which room requests can wait.
func New[W comparable](slots, room int) *Queue[W] {
	return &Queue[W]{
		Slots: slots, room: room, running: map[Key]int{}, queues: map[Key]*keyQueue[W]{},
		toServe: ranking[W]{id: 0, before: func(a, b *keyQueue[W]) bool {
			return a.running < b.running || a.running == b.running && a.since < b.since
		}},
		toShed: ranking[W]{id: 1, before: func(a, b *keyQueue[W]) bool {
			return len(a.waiters) > len(b.waiters) || len(a.waiters) == len(b.waiters) && a.waiters[0].arrived < b.waiters[0].arrived
		}},
	}
}

// Start gives key a slot, if one is free.
func (q *Queue[W]) Start(key Key) bool {
	if q.Running >= q.Slots {
		return false
	}
	q.Running++
	q.running[key]++
	q.recount(key)
	return true
}

// End frees one of key's slots. The caller must then offer it to [Queue.Next].
func (q *Queue[W]) End(key Key) {
	q.Running--
	if n := q.running[key]; n > 1 {
		q.running[key] = n - 1
	} else {
		delete(q.running, key)
	}
	q.recount(key)
}

// Wait queues a request that could not start. If the queue was full, it returns the
// request that has to go instead, which is never the new one.
func (q *Queue[W]) Wait(key Key, request W) (shed W, full bool) {
	q.Waiting++
	q.events++
	if l := q.queues[key]; l != nil {
		l.waiters = append(l.waiters, waiter[W]{request, q.events})
		q.toShed.move(l)
	} else {
		l = &keyQueue[W]{key: key, waiters: []waiter[W]{{request, q.events}}, running: q.running[key], since: q.events}
		q.queues[key] = l
		q.toServe.add(l)
		q.toShed.add(l)
	}
	if q.Waiting <= q.room {
		return shed, false
	}
	return q.takeOut(q.toShed.first(), 0), true
}

// Next takes out the request whose turn it is, if a slot is free. The caller starts it.
func (q *Queue[W]) Next() (key Key, request W, ok bool) {
	if q.Running >= q.Slots || q.Waiting == 0 {
		return 0, request, false
	}
	l := q.toServe.first()
	return l.key, q.takeOut(l, 0), true
}

// Leave takes out a request that has given up, and reports whether it was still waiting.
func (q *Queue[W]) Leave(key Key, request W) bool {
	l := q.queues[key]
	if l == nil {
		return false
	}
	i := slices.IndexFunc(l.waiters, func(w waiter[W]) bool { return w.request == request })
	if i >= 0 {
		q.takeOut(l, i)
	}
	return i >= 0
}

// recount puts a key whose running requests have changed behind its new equals.
func (q *Queue[W]) recount(key Key) {
	if l := q.queues[key]; l != nil {
		q.events++
		l.running, l.since = q.running[key], q.events
		q.toServe.move(l)
	}
}

// takeOut closes the gap from the front, since it is mostly the oldest that go.
func (q *Queue[W]) takeOut(l *keyQueue[W], i int) W {
	q.Waiting--
	request := l.waiters[i].request
	if len(l.waiters) == 1 {
		q.toServe.remove(l)
		q.toShed.remove(l)
		delete(q.queues, l.key)
		return request
	}
	copy(l.waiters[1:], l.waiters[:i])
	l.waiters[0], l.waiters = waiter[W]{}, l.waiters[1:]
	q.toShed.move(l)
	return request
}
