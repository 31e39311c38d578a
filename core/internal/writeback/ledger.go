package writeback

import (
	"errors"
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

// The store is told of a drop only if there has been none for this long.
const quietAfter = time.Minute

var (
	// ErrClosed is in the error of a store that will never answer again.
	ErrClosed = errors.New("the store's client is closed")

	errFull = errors.New("too much is owed, so the smallest debts go")
)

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
	droppedAt     time.Time
	toTell        error // why debts have begun to be dropped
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
	// The debts' times were by this process's clock. But a date is the same on both, unless they are days apart.
	keepsDates := max(move, -move) < (24 * time.Hour).Microseconds()
	for _, d := range l.debts {
		for ; d != nil; d = d.next {
			if !keepsDates || !d.id().counter.Kind.IsCalendar() {
				d.until += move
			}
		}
	}
}

// Add notes a change that the store has certainly not made, and returns the debt that it is part of.
func (l *Ledger[R]) Add(c Change[R]) *Debt[R] {
	id := idOf(c.Owner, c.Rule.Counter())
	c.Until = id.counter.lapse(l.clock.now(), c.Until)
	l.mu.Lock()
	defer l.unlock()
	for d := range l.debtsOf(id) {
		if d.takes(&c) {
			if id.counter.Kind.IsBucket() { // Its older units have flowed back by then, and are not written.
				d.until = c.Until
			}
			l.setUnits(d, d.units+c.Units)
			return d
		}
	}
	d := &Debt[R]{
		names: strings.Clone(id.owner.Key + id.owner.Member), keyLen: uint32(len(id.owner.Key)), // A framework may reuse the key's buffer.
		rule: l.share(c.Rule), units: c.Units, until: c.Until,
	}
	if c.Units < 0 {
		d.mark = new(c.Mark)
	}
	l.insert(d)
	return d
}

// Reduce gives back some of the units that were added to d, and reports whether they have gone to the
// store, or may have. If they certainly have, the store is owed a refund.
func (l *Ledger[R]) Reduce(d *Debt[R], units int64) (wereSent bool) {
	l.mu.Lock()
	defer l.unlock()
	switch {
	case d.state == paid:
		d.units, d.until = -units, d.id().counter.lapse(l.clock.now(), d.until)
		l.insert(d)
	case d.state == pending && d.mark == nil && units >= d.units:
		l.remove(d)
	case d.state == pending, d.state == sending:
		l.setUnits(d, d.units-units)
	}
	return d.mark != nil || d.state == inDoubt
}

// Paid returns the store's mark for a debt's units, if the store has them.
func (l *Ledger[R]) Paid(d *Debt[R]) (_ algorithm.Mark, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.mark == nil {
		return algorithm.Mark{}, false
	}
	return *d.mark, true
}

// Urgency says when a counter's debts should be sent. A counter that is in use decides wrongly for as long as it lacks them.
type Urgency uint8

const (
	// InTurn changes nothing.
	InTurn Urgency = iota
	// First sends them before all others.
	First
	// Now also ends the pause after a failure, since the store has just answered for that counter.
	Now
)

// Owed returns what a counter is owed, in charges and in refunds.
func (l *Ledger[R]) Owed(o memory.Owner, c Counter, urgency Urgency) (charges, refunds int64) {
	if !l.owes.Load() {
		return 0, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for d := range l.debtsOf(idOf(o, c)) {
		charges, refunds = min(charges+max(d.units, 0), algorithm.MaxUsed), min(refunds+max(-d.units, 0), algorithm.MaxUsed)
		if urgency >= First && !d.hurried && d.state == pending {
			d.hurried, l.urgent = true, append(l.urgent, l.hash(d.id()))
		}
		if urgency == Now {
			l.schedule(0)
		}
	}
	return charges, refunds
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

// Stats returns the units that are owed, charges and refunds alike, and those that were ever dropped.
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

func (l *Ledger[R]) insert(d *Debt[R]) {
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
			l.drop(smallest, errFull)
		}
	}
}

func (l *Ledger[R]) drop(d *Debt[R], reason error) {
	if l.dropped += d.size(); time.Since(l.droppedAt) >= quietAfter {
		l.toTell = reason
	}
	l.droppedAt = time.Now()
	l.remove(d)
}

// unlock is for a call that may have dropped a debt. The store is told outside the lock, since it may log.
func (l *Ledger[R]) unlock() {
	reason := l.toTell
	l.toTell = nil
	l.mu.Unlock()
	if reason != nil {
		l.store.Dropping(reason)
	}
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
		l.debts = nil // A map never gives its memory back.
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
