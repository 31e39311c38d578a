// Package fair decides which request gets a gate's next slot, and which one is turned
// away. It has no lock and no clock: core.Gate adds those.
package fair

import "math"

// Key stands for whoever sends a request.
type Key uint64

// Queue shares slots by the rule known as max-min fairness, within strict priorities. When it is
// full it does longest queue drop, and in a standing overload adaptive LIFO. W is a request that waits.
//
// Its promises:
//
//   - A key with nothing running may take any free slot. Keys' second and further slots
//     together leave Spare + 1 for those, so that no key can fill it.
//   - Of the requests that may start, the highest priority goes first, and then the key that has
//     the fewest running. So a light key gets ahead of a heavy one's whole backlog.
//   - Equal keys take turns, and a key's requests go in order, so a burst is served as it came.
//   - From the first request that it loses until it is empty, it is overloaded. The oldest requests' clients
//     are then the likeliest to have given up, so a key's newest goes first. Of equal keys,
//     those go first that have not been served since they began to wait, again the newest first.
//   - If too many wait, it loses one of the lowest priority: the oldest of the key with the most waiting.
//
// Its trade-off: it takes no slot back, so it is fair only as fast as requests end.
//
// With 3 slots, 1 of them spare, and room for 4 to wait, where a1 is key a's first request:
//
//	event        running   waiting      why
//	a1, a2 come  a1 a2
//	a3, a4 come  a1 a2     a3 a4        the third slot is spare
//	b1 comes     a1 a2 b1  a3 a4        b has nothing running
//	a1 ends      a2 b1 a3  a4           in order of arrival
//	a5, a6 come  a2 b1 a3  a4 a5 a6
//	c1 comes     a2 b1 a3  a4 a5 a6 c1
//	a7 comes     a2 b1 a3  a5 a6 c1 a7  a has the most waiting, and loses its oldest
//	a2 ends      b1 a3 c1  a5 a6 a7     a has one running, and c has none
//	b1 ends      a3 c1 a7  a5 a6        since a4 was lost, the newest first
type Queue[W comparable] struct {
	// These may be changed at any time, followed by calls of Next.
	Slots, Spare int

	// Elastic keeps the spare slots open after Slots has fallen below what is running, although more than
	// Slots then run. Without it, one key's stalled requests would shut everybody out until they end.
	Elastic bool

	Running, Waiting int // only to be read

	room       int
	perKey     int // see SetPerKey
	overloaded bool
	running    map[Key]int          // without the keys that have none
	queues     map[Key]*keyQueue[W] // without the keys that have nobody waiting
	events     uint64               // counts up, and so tells which of two things came first

	// A waiting key is in idle or in busy, as it has nothing or something running, and always in toShed.
	idle, busy, toShed ranking[W]
}

// New returns a queue without slots, in which room requests can wait.
func New[W comparable](room int) *Queue[W] {
	q := &Queue[W]{room: room, perKey: math.MaxInt, running: map[Key]int{}, queues: map[Key]*keyQueue[W]{}}
	q.idle.before, q.busy.before, q.toShed = q.servesBefore, q.servesBefore, ranking[W]{id: 1, before: shedsBefore[W]}
	return q
}

// SetPerKey sets the most slots that one key may have, and must be followed by calls of Next. A change ranks the keys anew.
func (q *Queue[W]) SetPerKey(slots int) {
	if slots != q.perKey {
		q.perKey = slots
		q.busy.reorder()
	}
}

// NeedsSlots reports whether a request waits that more slots would serve.
func (q *Queue[W]) NeedsSlots() bool {
	return q.idle.Len() > 0 || q.busy.Len() > 0 && q.busy.first().running < q.perKey
}

func (q *Queue[W]) servesBefore(a, b *keyQueue[W]) bool {
	switch x, y := a.highest(), b.highest(); {
	case (a.running < q.perKey) != (b.running < q.perKey):
		return a.running < q.perKey
	case x.priority != y.priority:
		return x.priority > y.priority
	case a.running != b.running:
		return a.running < b.running
	case !q.overloaded || a.served && b.served:
		return a.since < b.since
	case a.served != b.served:
		return b.served
	default:
		return x.arrived > y.arrived
	}
}

func shedsBefore[W comparable](a, b *keyQueue[W]) bool {
	switch x, y := a.lowest(), b.lowest(); {
	case x.priority != y.priority:
		return x.priority < y.priority
	case len(a.waiters) != len(b.waiters):
		return len(a.waiters) > len(b.waiters)
	default:
		return x.arrived < y.arrived
	}
}

// hasSlotFor reports whether a key that has so many running may start another.
func (q *Queue[W]) hasSlotFor(running int) bool {
	further, mostFurther := q.Running-len(q.running), max(q.Slots-q.Spare-1, 0)
	switch {
	case running >= q.perKey:
		return false
	case further < mostFurther:
		return q.Running < q.Slots
	case q.Elastic:
		return running == 0 && len(q.running)+mostFurther < q.Slots
	}
	return running == 0 && q.Running < q.Slots
}

// Start gives key a slot, if there is one that it may have.
func (q *Queue[W]) Start(key Key) bool {
	running := q.running[key]
	if !q.hasSlotFor(running) {
		return false
	}
	q.Running++
	q.running[key] = running + 1
	q.recount(key, running+1)
	return true
}

// End frees one of key's slots. The caller must then offer it to [Queue.Next].
func (q *Queue[W]) End(key Key) {
	q.Running--
	running := q.running[key] - 1
	if running > 0 {
		q.running[key] = running
	} else {
		delete(q.running, key)
	}
	q.recount(key, running)
}

// Wait queues a request that could not start. If the queue was full, it returns the request
// that has to go. That is the new one only if no other of its key has so low a priority.
func (q *Queue[W]) Wait(key Key, priority int, request W) (shed W, full bool) {
	q.Waiting++
	q.events++
	w := waiter[W]{request, priority, q.events}
	if l := q.queues[key]; l != nil {
		l.insert(w)
		q.move(l)
	} else {
		l = &keyQueue[W]{key: key, waiters: []waiter[W]{w}, running: q.running[key], since: q.events}
		q.queues[key] = l
		q.toServe(l).add(l)
		q.toShed.add(l)
	}
	if q.Waiting <= q.room {
		return shed, false
	}
	shed = q.takeOut(q.toShed.first(), 0)
	q.Lost()
	return shed, true
}

// Next takes out the request whose turn it is, if there is a slot for it. The caller
// then calls [Queue.Start], or [Queue.Lost] if the request has given up.
func (q *Queue[W]) Next() (key Key, request W, ok bool) {
	var l *keyQueue[W]
	if q.idle.Len() > 0 && q.hasSlotFor(0) {
		l = q.idle.first()
	}
	if q.busy.Len() > 0 && q.hasSlotFor(q.busy.first().running) && (l == nil || q.servesBefore(q.busy.first(), l)) {
		l = q.busy.first()
	}
	if l == nil {
		return 0, request, false
	}
	return l.key, q.takeOut(l, l.next(q.overloaded)), true
}

// Leave takes out a request that has given up, and reports whether it was still waiting.
func (q *Queue[W]) Leave(key Key, request W) bool {
	l := q.queues[key]
	if l == nil {
		return false
	}
	i := l.index(request)
	if i >= 0 {
		q.takeOut(l, i)
		q.Lost()
	}
	return i >= 0
}

// Lost notes that a request has waited in vain. The keys are ranked anew, but
// only once until the queue is empty, so that costs each of them a constant time.
func (q *Queue[W]) Lost() {
	if !q.overloaded && q.Waiting > 0 {
		q.overloaded = true
		q.idle.reorder()
		q.busy.reorder()
	}
}

func (q *Queue[W]) toServe(l *keyQueue[W]) *ranking[W] {
	if l.running == 0 {
		return &q.idle
	}
	return &q.busy
}

// recount puts a key whose running requests have changed behind its new equals.
func (q *Queue[W]) recount(key Key, running int) {
	if l := q.queues[key]; l != nil {
		q.events++
		q.toServe(l).remove(l)
		l.served = l.served || running > l.running
		l.running, l.since = running, q.events
		q.toServe(l).add(l)
	}
}

func (q *Queue[W]) move(l *keyQueue[W]) {
	q.toServe(l).move(l)
	q.toShed.move(l)
}

func (q *Queue[W]) takeOut(l *keyQueue[W], i int) W {
	q.Waiting--
	q.overloaded = q.overloaded && q.Waiting > 0
	request := l.waiters[i].request
	if len(l.waiters) > 1 {
		l.remove(i)
		q.move(l)
	} else {
		q.toServe(l).remove(l)
		q.toShed.remove(l)
		delete(q.queues, l.key)
	}
	return request
}
