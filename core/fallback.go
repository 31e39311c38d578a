package core

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/writeback"
)

// fallback decides under [FailLocal] for a limiter and all its plans. What it admits is a loan
// against the store's counters, and only what the store has said is a promise.
//
// Each answer of the store replaces a snapshot. While the store fails, the replica gives out its part of
// what that leaves, and notes those units in a ledger, which writes them back. It counts them
// itself until the store's next answer has them too.
type fallback struct {
	limiter  string
	store    Store
	clock    *writeback.Clock // the store's, which the counters and the ledger go by
	counters *memory.Store
	ledger   *writeback.Ledger[owedRule]
	onDrop   func(reason error)

	floor, counted atomic.Int64 // how many replicas there are, by the configuration and by the store
	failing        atomic.Bool  // the store has failed since it last answered
	refusedAt      atomic.Int64 // when it last refused for lack of a part, by the clock; 0 for never
	failedAt       atomic.Int64 // when the store last failed a decision or a renewal, likewise

	// From these counts, a call can tell whether a Block, a Reset or a write-back has overlapped with it.
	edits, writesBegun, writesDone atomic.Int64
}

func newFallback(limiter string, store Store, onDrop func(error)) *fallback {
	clock := writeback.NewClock()
	f := &fallback{limiter: limiter, store: store, clock: clock, counters: memory.NewForFallback(defaultMaxKeys, clock.Now), onDrop: onDrop}
	f.ledger = writeback.New(f, clock, writeback.MaxBytes)
	return f
}

func (f *fallback) stats() FallbackStats {
	owed, dropped := f.ledger.Stats()
	return FallbackStats{Replicas: int(f.Replicas()), Owed: owed, Dropped: dropped}
}

// count notes what the store has said of the replicas. If it does not know, its last word stands.
func (f *fallback) count(replicas int) {
	if replicas > 0 && int64(replicas) != f.counted.Load() {
		f.counted.Store(int64(replicas))
	}
}

// Replicas implements [writeback.Store].
func (f *fallback) Replicas() int64 { return max(f.floor.Load(), f.counted.Load(), 1) }

// Dropping implements [writeback.Store].
func (f *fallback) Dropping(reason error) { f.onDrop(reason) }

// Read implements [writeback.Store]. What it reads is not recorded: that lacks the write-backs
// which other replicas have yet to make, so the older snapshot and this replica's own count say more.
func (f *fallback) Read(c writeback.Change[owedRule]) error {
	step, sent := f.step(c), time.Now()
	step.Charges[0].Cost = 0
	result, err := run(context.Background(), f.store.Peek, step)
	if err == nil {
		f.answered(sent, result.Now.UnixMicro())
	}
	return err
}

func (f *fallback) failed() {
	f.failing.Store(true)
	f.failedAt.Store(f.clock.Now().UnixMicro())
}

// isRecent reports whether one of the fallback's times lies within d.
func (f *fallback) isRecent(at *atomic.Int64, d time.Duration) bool {
	t := at.Load()
	return t != 0 && f.clock.Now().UnixMicro()-t <= d.Microseconds()
}

func (f *fallback) answered(sent time.Time, at int64) {
	if f.ledger.Sync(sent, at); f.failing.Load() {
		f.failing.Store(false)
	}
}

// Write implements [writeback.Store].
func (f *fallback) Write(c writeback.Change[owedRule]) (algorithm.Mark, writeback.Delivery) {
	own := f.counters.Fallback(f.limiter, []memory.Rule{Rule(c.Rule).forMemory()}, 1)
	if c.Rule.Kind.bucket() { // The store would have refilled meanwhile too, and a client that kept to its rate owes next to nothing.
		c.Units = min(c.Units, own.Used(c.Owner, 0))
	}
	step := f.step(c)
	step.Until = time.UnixMicro(c.Until)
	f.writesBegun.Add(1)
	defer f.writesDone.Add(1)
	result, err := run(context.Background(), f.store.Adjust, step)
	switch {
	case errors.Is(err, ErrUnavailable):
		return c.Mark, writeback.NotDone
	case err != nil:
		own.Sent(c.Owner, 0, max(c.Units, 0), f.clock.Now().UnixMicro(), false)
		return c.Mark, writeback.InDoubt
	}
	own.Sent(c.Owner, 0, result.Outcomes[0].Charged, result.Now.UnixMicro(), true)
	return algorithm.Mark(result.Outcomes[0].Mark), writeback.Done
}

func (f *fallback) step(c writeback.Change[owedRule]) Step {
	charge := Charge{Rule: Rule(c.Rule), Cost: c.Units, Mark: Mark(c.Mark)}
	return Step{Limiter: f.limiter, Key: c.Owner.Key, Member: c.Owner.Member, Charges: []Charge{charge}}
}
