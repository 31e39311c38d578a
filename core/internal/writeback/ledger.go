package writeback

import (
	"hash/maphash"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// MaxBytes is the bound on what a limiter owes.
const MaxBytes = 64 << 20

// A full ledger drops the smallest debt among those of this many counters.
const dropSample = 8

// Ledger holds what is owed to one store, and writes it back. It is safe for concurrent use.
// It has a timer only while something is owed.
type Ledger[R Rule] struct {
	store    Store[R]
	clock    *Clock
	maxBytes int
	seed     maphash.Seed

	owes atomic.Bool // debts is not empty. It is read without the lock, on every answer of the store.

	mu            sync.Mutex
	debts         map[uint64]*Debt[R] // by the hash of their id, the newest first
	recent        [64]*sharedRule[R]  // by their hash
	bytes         int
	owed, dropped int64
	dropping      bool // a debt has been dropped since the ledger was last empty
	sender
}

// New returns an empty ledger.
func New[R Rule](store Store[R], clock *Clock, maxBytes int) *Ledger[R] {
	return &Ledger[R]{store: store, clock: clock, maxBytes: maxBytes, seed: maphash.MakeSeed()}
}

// Sync is given the time in each of the store's answers as it arrives, and when its call was sent.
func (l *Ledger[R]) Sync(sent time.Time, at int64) {
	move := l.clock.sync(sent, at)
	if move == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.debts { // Their times were by this process's clock.
		for ; d != nil; d = d.next {
			d.until += move
		}
	}
}

// Add notes a change that the store has certainly not made, and returns the debt that it is part of.
// firstDrop says that the ledger is full, and had not been since it was last empty.
func (l *Ledger[R]) Add(c Change[R]) (_ *Debt[R], firstDrop bool) {
	id := idOf(c.Owner, c.Rule.Counter())
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := range l.debtsOf(id) {
		if d.takes(&c) {
			l.setUnits(d, d.units+c.Units)
			return d, false
		}
	}
	d := &Debt[R]{
		names: strings.Clone(id.owner.Key + id.owner.Member), keyLen: uint32(len(id.owner.Key)), // A framework may reuse the key's buffer.
		rule: l.share(c.Rule), units: c.Units, until: id.counter.lapse(l.clock.now(), c.Until),
	}
	if c.Units < 0 {
		d.mark = new(c.Mark)
	}
	return d, l.insert(d)
}

// Reduce gives back some of the units that were added to d. If they have gone to the store, that is owed a refund.
func (l *Ledger[R]) Reduce(d *Debt[R], units int64) (firstDrop bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case d.state == paid:
		d.units, d.until = -units, d.id().counter.lapse(l.clock.now(), d.until)
		return l.insert(d)
	case d.state == pending && d.mark == nil && units >= d.units:
		l.remove(d)
	case d.state != void:
		l.setUnits(d, d.units-units)
	}
	return false
}

// Hurry is called when the store has answered for a counter. That is in use, then, and gives
// out too much for as long as it lacks its debts. So those are sent before all others.
func (l *Ledger[R]) Hurry(o memory.Owner, c Counter) {
	if !l.owes.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := range l.debtsOf(idOf(o, c)) {
		if !d.hurried && d.state == pending {
			d.hurried, l.urgent = true, append(l.urgent, l.hash(d.id()))
			l.schedule(0)
		}
	}
}

// Cancel voids a counter's debts. If one is being sent it waits for that, so that none arrives afterwards.
func (l *Ledger[R]) Cancel(o memory.Owner, c Counter) {
	l.mu.Lock()
	var underWay chan struct{}
	for d := range l.debtsOf(idOf(o, c)) {
		if d.state == sending {
			underWay = l.batchDone
		}
		l.remove(d)
	}
	l.mu.Unlock()
	if underWay != nil {
		<-underWay
	}
}

// Stats returns the units that are owed, charges and refunds alike, and those that were ever dropped for lack of room.
func (l *Ledger[R]) Stats() (owed, dropped int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owed, l.dropped
}

func (l *Ledger[R]) hash(id id) uint64 { return maphash.Comparable(l.seed, id) }

// debtsOf yields a counter's debts. The loop may remove the one that it is given.
func (l *Ledger[R]) debtsOf(id id) iter.Seq[*Debt[R]] {
	return func(yield func(*Debt[R]) bool) {
		for d := range l.live(l.debts[l.hash(id)]) {
			if d.id() == id && !yield(d) {
				return
			}
		}
	}
}

// live yields the debts of a list, and removes those that have lapsed.
func (l *Ledger[R]) live(first *Debt[R]) iter.Seq[*Debt[R]] {
	return func(yield func(*Debt[R]) bool) {
		var next *Debt[R]
		for d := first; d != nil; d = next {
			if next = d.next; d.state == pending && l.clock.now() >= d.until {
				l.remove(d)
			} else if !yield(d) {
				return
			}
		}
	}
}

func (l *Ledger[R]) share(rule R) *sharedRule[R] {
	shared := &l.recent[maphash.Comparable(l.seed, rule)%uint64(len(l.recent))]
	if *shared == nil || (*shared).rule != rule {
		*shared = &sharedRule[R]{rule: rule}
	}
	return *shared
}

// setUnits needs a debt that is in the ledger.
func (l *Ledger[R]) setUnits(d *Debt[R], units int64) {
	l.owed -= d.size()
	d.units = min(max(units, -algorithm.MaxUsed), algorithm.MaxUsed)
	l.owed += d.size()
}

func (l *Ledger[R]) insert(d *Debt[R]) (firstDrop bool) {
	if l.debts == nil {
		l.debts = map[uint64]*Debt[R]{}
		l.owes.Store(true)
		l.start()
	}
	hash := l.hash(d.id())
	d.state, d.next, l.debts[hash] = pending, l.debts[hash], d
	l.account(d, 1)
	for l.bytes > l.maxBytes && d.state == pending {
		if smallest := l.smallest(d); l.bytes > l.maxBytes {
			l.dropped, firstDrop, l.dropping = l.dropped+smallest.size(), firstDrop || !l.dropping, true
			l.remove(smallest)
		}
	}
	return firstDrop
}

// smallest samples the ledger. Of equal debts an older one goes, so that a busy key's new one has time to grow.
func (l *Ledger[R]) smallest(newest *Debt[R]) *Debt[R] {
	smallest, sampled := newest, 0
	for _, first := range l.debts { // A map's order is random.
		for d := range l.live(first) {
			if d.state == pending && d.size() <= smallest.size() && d != newest {
				smallest = d
			}
		}
		if sampled++; sampled == dropSample {
			break
		}
	}
	return smallest
}

// remove leaves a debt paid if the store has some of its units, since those can still be given back.
func (l *Ledger[R]) remove(d *Debt[R]) {
	hash := l.hash(d.id())
	switch before := l.debts[hash]; {
	case before == d && d.next == nil:
		delete(l.debts, hash)
	case before == d:
		l.debts[hash] = d.next
	default:
		for before.next != d {
			before = before.next
		}
		before.next = d.next
	}
	if d.state, d.next, d.hurried = void, nil, false; d.mark != nil {
		d.state = paid
	}
	if l.account(d, -1); len(l.debts) == 0 {
		l.debts, l.dropping = nil, false // A map never gives its memory back.
		l.owes.Store(false)
		l.stop()
	}
}

// account adds a debt to the totals or, with a sign of -1, takes it out.
func (l *Ledger[R]) account(d *Debt[R], sign int) {
	if d.rule.debts += sign; d.rule.debts == max(sign, 0) { // It is the rule's first debt, or was its last.
		l.bytes += sign * ruleBytes
	}
	l.bytes += sign * d.bytes()
	l.owed += int64(sign) * d.size()
}
