package core

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/writeback"
)

// A store's clock and this process's may differ by up to this much.
const mostSkew = time.Minute

// fallback decides under [FailLocal] for a limiter and all its plans. What it admits is a loan
// against the store's counters, and only what the store has said is a promise.
//
// Each answer of the store replaces a snapshot. While the store fails, the replica gives out its part of
// what that leaves, and notes those units in a ledger, which writes them back. It counts them
// itself until the store's next answer has them too.
type fallback struct {
	limiter  string
	store    Store
	counters *memory.Store // on the store's clock, as is the ledger
	ledger   *writeback.Ledger[owedRule]
	onDrop   func() // is told when the ledger has become full

	floor, counted atomic.Int64 // how many replicas there are, by the configuration and by the store
	blocksSet      atomic.Int64
}

func newFallback(limiter string, store Store, onDrop func()) *fallback {
	clock := writeback.NewClock()
	f := &fallback{limiter: limiter, store: store, counters: memory.NewForFallback(defaultMaxKeys, clock.Now), onDrop: onDrop}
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

// Answers implements [writeback.Store]. What it reads is not recorded: that lacks the write-backs
// which other replicas have yet to make, so the older snapshot and this replica's own count say more.
func (f *fallback) Answers(c writeback.Change[owedRule]) bool {
	step, sent := f.step(c), time.Now()
	step.Charges[0].Cost = 0
	result, err := run(context.Background(), f.store.Peek, step)
	if err == nil {
		f.ledger.Sync(sent, result.Now.UnixMicro())
	}
	return err == nil
}

// Write implements [writeback.Store].
func (f *fallback) Write(c writeback.Change[owedRule]) (algorithm.Mark, writeback.Delivery) {
	step := f.step(c)
	if step.Until = time.UnixMicro(c.Until); c.Rule.Kind.calendar() {
		// A window that was worked out before the store's first answer can end a little after the store's.
		if renewal := Rule(c.Rule).WindowEnd(step.Until.Add(-mostSkew)); renewal.Before(step.Until) {
			step.Until = renewal
		}
	}
	switch result, err := run(context.Background(), f.store.Adjust, step); {
	case err == nil:
		if c.Units > 0 {
			f.counters.Fallback(f.limiter, []memory.Rule{Rule(c.Rule).forMemory()}, 1).Delivered(c.Owner, 0, c.Units)
		}
		return algorithm.Mark(result.Outcomes[0].Mark), writeback.Done
	case errors.Is(err, ErrUnavailable):
		return c.Mark, writeback.NotDone
	}
	return c.Mark, writeback.InDoubt
}

func (f *fallback) step(c writeback.Change[owedRule]) Step {
	charge := Charge{Rule: Rule(c.Rule), Cost: c.Units, Mark: Mark(c.Mark)}
	return Step{Limiter: f.limiter, Key: c.Owner.Key, Member: c.Owner.Member, Charges: []Charge{charge}}
}

// localPlan is one plan's part of the fallback. Its rules have this replica's rate, and the whole capacity.
type localPlan struct {
	*plan
	*fallback
	whole    []rule
	part     *memory.Fallback
	replicas int64
}

func (f *fallback) planFor(p *plan, replicas int64) *localPlan {
	rules, whole := slices.Clone(p.rules), make([]memory.Rule, len(p.rules))
	for i := range rules {
		whole[i], rules[i].N = rules[i].forMemory(), algorithm.Part(rules[i].N, replicas)
	}
	l := &localPlan{newPlan(f.limiter, nil, rules), f, p.rules, f.counters.Fallback(f.limiter, whole, replicas), replicas}
	l.memory = l.part.Own
	return l
}

// query is what the fallback knew when a call went to the store.
type query struct {
	owner     memory.Owner
	sent      time.Time
	blocksSet int64
	held      [maxLimits]int64 // permits
}

// begin and record do nothing if there is no fallback.
func (l *localPlan) begin(o memory.Owner, q *query) {
	if l == nil {
		return
	}
	if q.owner, q.sent, q.blocksSet = o, time.Now(), l.blocksSet.Load(); l.leases {
		l.part.Held(o, q.held[:])
	}
}

// record keeps a snapshot of an answer about the rules that have a bit set. If the store has given
// the request permits it gets them in the fallback too, and record returns their receipts.
func (l *localPlan) record(q *query, a *answer, rules uint8, cost int64, said memory.Answer) (permits []receipt) {
	if l == nil {
		return nil
	}
	l.ledger.Sync(q.sent, a.at)
	reports := make([]memory.Report, 0, maxLimits)
	for i := range l.whole {
		if r := &l.whole[i]; rules>>i&1 == 1 {
			reports = append(reports, memory.Report{Rule: i, Cost: r.units(cost), Outcome: a.outcomes[i], Held: q.held[i]})
			l.ledger.Hurry(q.owner, owedRule(r.Rule).Counter())
		}
	}
	// A call that was under way when a block was set here may not have met it.
	said.At, said.Blocks, said.Overrules = a.at, a.blocks, said.Overrules && q.blocksSet == l.blocksSet.Load()
	l.part.Record(q.owner, said, reports)
	for i := range reports {
		if r := &reports[i]; l.whole[r.Rule].InFlight && r.Outcome.Charged > 0 {
			permits = append(permits, make([]receipt, len(l.whole)-len(permits))...)
			permits[r.Rule] = receipt{units: 1, mark: Mark(r.Outcome.Mark)}
		}
	}
	return permits
}

// decide fills in an answer, and returns a receipt for each rule and how long the store is sure to refuse.
func (l *localPlan) decide(req *request, a *answer) (loans []receipt, promised time.Duration) {
	var costs [maxLimits]int64
	var promises [maxLimits]time.Duration
	l.costs(req.cost, req.Terms, costs[:])
	v := l.part.Take(req.owner, costs[:], req.Terms, a.outcomes[:], promises[:])
	a.at, a.blocks, promised = v.At, v.Recorded, v.Recorded.Wait()
	a.blocks = a.blocks.With(false, min(v.SetHere.Key, askAgainIn)).With(true, min(v.SetHere.Member, askAgainIn))
	loans = make([]receipt, len(l.whole))
	for i := range loans {
		r, o := &l.whole[i], &a.outcomes[i]
		loans[i] = receipt{units: o.Charged, mark: Mark(o.Mark), until: a.at + o.ResetAfter.Microseconds()}
		if r.InFlight {
			continue
		}
		if o.Charged > 0 {
			l.owe(req.owner, i, &loans[i], !req.inDoubt)
		}
		if !r.Shadow {
			promised = max(promised, promises[i])
		}
		// The store may be back in a moment, with room that this replica's part lacks. A queue's length stays as it is.
		o.Wait = max(promises[i], min(o.Wait, askAgainIn))
		if promises[i] == 0 && (o.Wait > 0 || r.remaining(o.Used) == 0 && !r.paces()) {
			o.ResetAfter = min(o.ResetAfter, askAgainIn)
		}
	}
	return loans, promised
}

// settle makes a ticket's changes in the fallback, and updates them as [plan.adjust] does. Those that the store
// has certainly missed are owed to it.
func (l *localPlan) settle(o memory.Owner, changes []receipt, missed bool) {
	for i := range changes {
		switch c := &changes[i]; {
		case c.units > 0:
			mark, until := l.part.Charge(o, i, c.units)
			c.mark, c.until = Mark(mark), until
			l.owe(o, i, c, missed)
		case c.units < 0:
			l.part.Refund(o, i, -c.units, algorithm.Mark(c.mark), c.until)
			if c.debt != nil {
				l.reduce(c.debt, -c.units)
			} else if missed {
				l.add(o, i, c)
			}
		}
	}
}

// owe gives a charge its debt. If the store may have counted it, that is a void one.
func (l *localPlan) owe(o memory.Owner, rule int, c *receipt, missed bool) {
	if missed {
		c.debt = l.add(o, rule, c)
	} else {
		c.debt = new(debt)
	}
}

func (l *localPlan) add(o memory.Owner, rule int, c *receipt) *debt {
	d, firstDrop := l.ledger.Add(writeback.Change[owedRule]{
		Owner: o, Rule: owedRule(l.whole[rule].Rule), Units: c.units, Mark: algorithm.Mark(c.mark), Until: c.until,
	})
	if firstDrop {
		l.onDrop()
	}
	return d
}

func (f *fallback) reduce(d *debt, units int64) {
	if f.ledger.Reduce(d, units) {
		f.onDrop()
	}
}

// block holds on this replica whether or not the store has it.
func (l *localPlan) block(o memory.Owner, d time.Duration) {
	l.blocksSet.Add(1)
	l.part.Block(o, d)
}

// cancel voids the debts that a Reset of the owner wipes.
func (l *localPlan) cancel(o memory.Owner) {
	for i := range l.whole {
		if r := &l.whole[i]; r.PerMember || o.Member == "" {
			l.ledger.Cancel(o, owedRule(r.Rule).Counter())
		}
	}
}
