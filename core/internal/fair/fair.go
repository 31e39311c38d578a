// Package fair decides which request gets a gate's next slot, and which one is turned
// away. It has no lock and no clock: core.Gate adds those.
package fair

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

	Running, Waiting int // only to be read

	room       int
	least      int // 0 unless it is elastic: see SetLeast
	overloaded bool
	running    map[Key]holding      // without the keys that have none
	queues     map[Key]*keyQueue[W] // without the keys that have nobody waiting
	events     uint64               // counts up, and so tells which of two things came first

	// A waiting key is in idle or in busy, as it has nothing or something running, and always in toShed.
	idle, busy, toShed ranking[W]
}

// holding is what one key has running, and its window: see [Queue.SetLeast].
type holding struct{ running, window int }

// New returns a queue without slots, in which room requests can wait.
func New[W comparable](room int) *Queue[W] {
	q := &Queue[W]{room: room, running: map[Key]holding{}, queues: map[Key]*keyQueue[W]{}}
	q.idle.before, q.busy.before, q.toShed = q.servesBefore, q.servesBefore, ranking[W]{id: 1, before: shedsBefore[W]}
	return q
}

// SetLeast makes the queue elastic, for a caller that moves Slots by itself, though never below least. Calls of
// Next must follow. Two more rules then keep a key that stalls its requests from exploiting the moves:
//
//   - As in TCP's slow start, a key has a window. That opens at the Slots of the moment at which it starts with nothing
//     running, and widens by one for each of its requests that ends in time. So growth goes only to keys that finish their work.
//   - The spare slots stay open when Slots falls below what is running, although more than Slots then run.
func (q *Queue[W]) SetLeast(least int) {
	q.least = least
	q.busy.reorder()
}

// fillsWindow allows one more than the window, so that a key which has every slot still shows that more are needed.
func (q *Queue[W]) fillsWindow(h holding) bool {
	return q.least > 0 && h.running > max(h.window, q.least)
}

// NeedsSlots reports whether a request waits that more slots would serve.
func (q *Queue[W]) NeedsSlots() bool {
	return q.idle.Len() > 0 || q.busy.Len() > 0 && !q.fillsWindow(q.busy.first().holding)
}

func (q *Queue[W]) servesBefore(a, b *keyQueue[W]) bool {
	switch x, y := a.highest(), b.highest(); {
	case q.fillsWindow(a.holding) != q.fillsWindow(b.holding):
		return q.fillsWindow(b.holding)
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

// hasSlotFor reports whether a key may start another request.
func (q *Queue[W]) hasSlotFor(h holding) bool {
	further, mostFurther := q.Running-len(q.running), max(q.Slots-q.Spare-1, 0)
	switch {
	case q.fillsWindow(h):
		return false
	case further < mostFurther:
		return q.Running < q.Slots
	case q.least > 0:
		return h.running == 0 && len(q.running)+mostFurther < q.Slots
	}
	return h.running == 0 && q.Running < q.Slots
}

// Start gives key a slot, if there is one that it may have.
func (q *Queue[W]) Start(key Key) bool {
	h := q.running[key]
	if !q.hasSlotFor(h) {
		return false
	}
	if h.running == 0 {
		h.window = q.Slots
	}
	q.Running++
	h.running++
	q.recount(key, h)
	return true
}

// End frees one of key's slots. The caller must then offer it to [Queue.Next].
func (q *Queue[W]) End(key Key, inTime bool) {
	h := q.running[key]
	if inTime && h.window/2 < q.Slots { // That is room enough for Slots to double.
		h.window++
	}
	q.Running--
	h.running--
	q.recount(key, h)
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
		l = &keyQueue[W]{key: key, waiters: []waiter[W]{w}, holding: q.running[key], since: q.events}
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
	if q.idle.Len() > 0 && q.hasSlotFor(holding{}) {
		l = q.idle.first()
	}
	if q.busy.Len() > 0 && q.hasSlotFor(q.busy.first().holding) && (l == nil || q.servesBefore(q.busy.first(), l)) {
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

// recount notes what a key has running now, and puts it behind its new equals.
func (q *Queue[W]) recount(key Key, h holding) {
	if h.running > 0 {
		q.running[key] = h
	} else {
		delete(q.running, key)
	}
	if l := q.queues[key]; l != nil {
		q.events++
		q.toServe(l).remove(l)
		l.served = l.served || h.running > l.running
		l.holding, l.since = h, q.events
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
