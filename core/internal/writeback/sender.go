package writeback

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

const (
	// All replicas together send a batch of this size so often, which makes 5,000 changes a second. That
	// is a small part of what a Redis can do, and a batch is too small to hold up live decisions for long.
	batchSize  = 100
	batchEvery = 20 * time.Millisecond

	// While the store fails, one debt in a hundred is tried this often. Only one node of a cluster
	// may be failing, and a debt to another must not have to wait for hours behind that one's.
	retryEvery = 250 * time.Millisecond
	retryOneIn = 100

	// Each such try also looks for lapsed debts, among few enough counters to hold the lock only briefly.
	pruneSample = 4096

	// A client says that it is closed for a moment too, while it replaces one of its shards.
	closedFor = time.Second
)

// Store is where debts are paid. Its calls must return in a bounded time.
type Store[R Rule] interface {
	// Read reads the change's counter, to see whether the store answers.
	Read(Change[R]) error

	// Write makes the change. If it is Done, it returns the mark for a refund of what is left of the charge.
	Write(Change[R]) (algorithm.Mark, Delivery)

	// Replicas returns how many processes may be writing back at once.
	Replicas() int64

	// Dropping is told when the ledger begins to drop debts.
	Dropping(reason error)
}

// Delivery says what became of a change.
type Delivery uint8

// Only a change that is NotDone is sent again.
const (
	Done Delivery = iota
	NotDone
	InDoubt
)

// sender is the state of the writing back. Each batch is the work of one timer, so no goroutine waits in between.
type sender struct {
	timer     *time.Timer
	batchDone chan struct{} // nil unless a batch is under way
	emptied   chan struct{} // closed when nothing is owed any more
	notBefore time.Time     // when the pace allows the next batch
	retryAt   time.Time     // when a store that has failed is tried again
	closedAt  time.Time     // since when each read has ended in ErrClosed
	closed    bool          // debts have been dropped for ErrClosed
	answering bool          // the last batch got through, at least in part

	// The debts are sent in passes, so that each has its turn though others keep failing.
	// The lists have the hashes that are left of the present pass, and those that go before them.
	pass, urgent []uint64
}

// Flush waits until nothing is owed, or ctx ends. It returns [ErrClosed] if debts were dropped for that.
func (l *Ledger[R]) Flush(ctx context.Context) error {
	// The last debt can be cancelled while its read is under way, so the batch is awaited too.
	for _, next := range []*chan struct{}{&l.emptied, &l.batchDone} {
		l.mu.Lock()
		done := *next
		l.mu.Unlock()
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	return nil
}

// start is called for the first debt, and stop when the last has gone.
func (l *Ledger[R]) start() {
	l.emptied, l.answering = make(chan struct{}), false
	l.schedule(time.Until(l.retryAt))
}

func (l *Ledger[R]) stop() {
	close(l.emptied)
	l.timer.Stop()
	l.emptied, l.pass, l.urgent = nil, nil, nil
}

// schedule leaves it to a batch that is under way to arrange for the next.
func (l *Ledger[R]) schedule(after time.Duration) {
	switch after = max(after, time.Until(l.notBefore)); {
	case l.timer == nil:
		l.timer = time.AfterFunc(after, l.sendBatch)
	case l.batchDone == nil:
		l.timer.Reset(after)
	}
}

func (l *Ledger[R]) sendBatch() {
	batch, ok := l.beginBatch()
	if !ok {
		return
	}
	var failures atomic.Int64
	var wg sync.WaitGroup
	for _, d := range batch {
		wg.Go(func() {
			if !l.send(d) {
				failures.Add(1)
			}
		})
	}
	wg.Wait()
	l.endBatch(len(batch) == 0 || int(failures.Load()) < len(batch))
}

func (l *Ledger[R]) beginBatch() (batch []*Debt[R], ok bool) {
	replicas := l.store.Replicas()
	size := max(batchSize/replicas, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.batchDone != nil || l.debts == nil { // The timer fired just as it was reset or stopped.
		return nil, false
	}
	l.batchDone, l.notBefore = make(chan struct{}), time.Now().Add(batchEvery*time.Duration(size*replicas)/batchSize)
	if !l.answering {
		l.prune()
		size = min(size, int64(1+len(l.debts)/retryOneIn))
	}
	if len(l.pass) == 0 {
		l.pass = slices.AppendSeq(make([]uint64, 0, len(l.debts)), maps.Keys(l.debts))
	}
	for _, list := range []*[]uint64{&l.urgent, &l.pass} {
		for int64(len(batch)) < size && len(*list) > 0 {
			first := l.debts[(*list)[0]]
			*list = (*list)[1:]
			for d := range l.live(first) {
				if d.hurried = false; int64(len(batch)) < size && !slices.Contains(batch, d) {
					batch = append(batch, d)
				}
			}
		}
	}
	return batch, true
}

func (l *Ledger[R]) prune() {
	sampled := 0
	for _, first := range l.debts {
		for range l.live(first) { // Looking at a debt removes it if it has lapsed.
		}
		if sampled++; sampled == pruneSample {
			return
		}
	}
}

func (l *Ledger[R]) endBatch(answering bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.batchDone)
	if l.batchDone, l.answering, l.retryAt = nil, answering, time.Now(); !answering {
		l.retryAt = l.retryAt.Add(retryEvery)
	}
	if l.debts != nil {
		l.schedule(time.Until(l.retryAt))
	}
}

// send reports whether the store has done its part. It reads first, since a write to a store
// that is still failing would probably end in doubt, and could then not be repeated.
func (l *Ledger[R]) send(d *Debt[R]) bool {
	c, ok := l.advance(d, pending)
	if !ok {
		return true
	}
	err := l.store.Read(c)
	if l.noteClosed(errors.Is(err, ErrClosed)); err != nil {
		return false
	}
	if c, ok = l.advance(d, sending); !ok {
		return true
	}
	mark, delivery := l.store.Write(c)
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.state != sending { // It was cancelled meanwhile.
		return true
	}
	if delivery == Done {
		d.mark = &mark
	}
	if delivery == NotDone {
		l.passOn(d)
	} else {
		l.setUnits(d, d.units-c.Units)
	}
	// What is left is the same change again, or the refund of what was reduced meanwhile, which needs a mark.
	if d.state = pending; d.units == 0 || d.units < 0 && d.mark == nil {
		if l.remove(d); d.mark == nil && delivery == InDoubt {
			d.state = inDoubt
		}
	}
	return delivery == Done
}

// passOn moves a bucket's units to a debt that was opened while they were being sent. A store
// is given only what a bucket still has in use, and with two debts it would be given that twice.
func (l *Ledger[R]) passOn(d *Debt[R]) {
	if !d.id().counter.Kind.IsBucket() || d.mark != nil || d.units <= 0 {
		return
	}
	for newer := range l.debtsOf(d.id()) {
		if newer.state == pending && newer.mark == nil {
			l.setUnits(newer, newer.units+d.units)
			l.setUnits(d, 0)
		}
	}
}

// noteClosed drops all debts once the store has been closed for a while, which frees their memory and the timer.
func (l *Ledger[R]) noteClosed(closed bool) {
	l.mu.Lock()
	defer l.unlock()
	switch {
	case !closed:
		l.closedAt = time.Time{}
	case l.closedAt.IsZero():
		l.closedAt = time.Now()
	case time.Since(l.closedAt) >= closedFor:
		l.dropAll()
	}
}

func (l *Ledger[R]) dropAll() {
	for _, first := range l.debts {
		for d := range l.live(first) {
			l.closed = true
			l.drop(d, ErrClosed)
		}
	}
}

// advance returns the change that a debt stands for, and gives it a new state, if it is still pending.
func (l *Ledger[R]) advance(d *Debt[R], to state) (_ Change[R], ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.state != pending {
		return Change[R]{}, false
	}
	d.state = to
	return d.change(), true
}
