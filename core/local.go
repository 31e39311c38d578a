package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/writeback"
)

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
	owner             memory.Owner
	sent              time.Time
	edits, writesDone int64
	held              [maxLimits]int64 // permits
	refunding         uint8            // a bit for each rule whose counter is owed a refund, so that the store overstates its use
}

// begin and record do nothing if there is no fallback.
func (l *localPlan) begin(o memory.Owner, q *query) {
	if l == nil {
		return
	}
	if q.owner, q.sent, q.edits, q.writesDone = o, time.Now(), l.edits.Load(), l.writesDone.Load(); l.leases {
		l.part.Held(o, q.held[:])
	}
	for i := range l.whole {
		if _, refunds := l.ledger.Owed(o, owedRule(l.whole[i].Rule).Counter(), writeback.InTurn); refunds > 0 {
			q.refunding |= 1 << i
		}
	}
}

// shorten cuts the waits of counters that are owed a refund, since that may make room.
func (q *query) shorten(a *answer) {
	for i := 0; q.refunding>>i != 0; i++ {
		if out := &a.outcomes[i]; q.refunding>>i&1 == 1 && out.Wait > askAgainIn {
			out.Wait, out.ResetAfter = askAgainIn, askAgainIn
		}
	}
}

// record keeps a snapshot of an answer about the rules that have a bit set. If the store has given
// the request permits it gets them in the fallback too, and record returns their receipts.
func (l *localPlan) record(q *query, a *answer, rules uint8, cost int64, said memory.Answer) (permits []receipt) {
	if l == nil {
		return nil
	}
	l.answered(q.sent, a.at)
	reports, overlapped := make([]memory.Report, 0, maxLimits), q.writesDone != l.writesBegun.Load()
	if said.HasWritesUntil = a.at; overlapped { // A write of the same microsecond may have come after the answer.
		said.HasWritesUntil--
		rules &^= q.refunding // Nobody knows whether it has their refunds.
	}
	for i := range l.whole {
		if r := &l.whole[i]; rules>>i&1 == 1 {
			report := memory.Report{Rule: i, Cost: r.units(cost), Outcome: a.outcomes[i], Held: q.held[i]}
			report.Charges, report.Refunds = l.ledger.Owed(q.owner, owedRule(r.Rule).Counter(), writeback.Now)
			if r.InFlight && l.replicas == 1 && l.counted.Load() == 1 { // With no other replica, all permits are this one's.
				report.Held = report.Outcome.Used
			}
			reports = append(reports, report)
		}
	}
	if said.At, said.Blocks = a.at, a.blocks; q.edits != l.edits.Load() { // It may be from before a Block or a Reset.
		said.Overrules, said.LosesTies = false, true
	}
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
		if !r.Shadow && o.Wait > promises[i] {
			l.refusedAt.Store(a.at)
			l.part.NoteRefusal(req.owner.Key, pressingWithin)
		}
		// The store may be back in a moment, with room that this replica's part lacks. A queue's length stays as it is.
		o.Wait = max(promises[i], min(o.Wait, askAgainIn))
		if promises[i] == 0 && (o.Wait > 0 || r.remaining(o.Used) == 0 && !r.paces()) {
			o.ResetAfter = min(o.ResetAfter, askAgainIn)
		}
	}
	return loans, promised
}

// When an outage ends, the first replica to notice would give out again what the others have yet to write back. So a key
// that has used up this replica's part and keeps pressing stays refused until they have had time to notice too.
const (
	pressingWithin = 100 * time.Millisecond
	allNoticeIn    = 2 * time.Second
)

var errWritingBack = fmt.Errorf("%w: it has yet to be told what the key used in an outage", ErrUnavailable)

// isWritingBack reports whether an owner is pressing, and the store may still lack what it was admitted in an outage.
func (l *localPlan) isWritingBack(o memory.Owner) bool {
	if l == nil || !l.isRecent(&l.refusedAt, pressingWithin) || l.counted.Load() == 0 || !l.part.WasRefused(o.Key) {
		return false
	}
	for i := range l.whole {
		charges, _ := l.ledger.Owed(o, owedRule(l.whole[i].Rule).Counter(), writeback.First)
		if charges > 0 || l.counted.Load() > 1 && l.part.SentWithin(o, i, allNoticeIn) {
			return true
		}
	}
	return false
}

// overfull returns the index of an InFlight rule under which this replica alone now runs more than the whole
// limit, or -1. Around an outage the store can admit that, since it does not count all running requests until they renew.
func (l *localPlan) overfull(o memory.Owner) int {
	if !l.isRecent(&l.failedAt, renewEvery) {
		return -1
	}
	var held [maxLimits]int64
	l.part.Held(o, held[:])
	for i := range l.whole {
		if r := &l.whole[i]; !r.Shadow && held[i] > r.Capacity {
			return i
		}
	}
	return -1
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
			wereSent := c.debt == nil || l.ledger.Reduce(c.debt, -c.units)
			if l.part.Refund(o, i, -c.units, algorithm.Mark(c.mark), c.until, wereSent); c.debt == nil && missed {
				l.add(o, i, c)
			}
		}
	}
}

// cutRefunds takes out of each refund to a token bucket the units that have flowed back by themselves, and returns those.
//
// The store cuts a refund by its mark. But a refund that was written back has not moved that, and a loan has the mark of a later
// write. So the receipt's own time counts too.
func (l *localPlan) cutRefunds(changes []receipt) (cuts refundCuts) {
	for i := range changes {
		if c, r := &changes[i], &l.whole[i]; c.units < 0 && r.Kind == KindToken {
			if c.debt != nil { // A loan comes back at this replica's rate.
				r = &l.rules[i]
			}
			back, until := new(r.rate()).Refundable(l.clock.Now().UnixMicro(), -c.units, c.until)
			cuts[i].refilled, cuts[i].sooner, c.units = -c.units-back, c.until-until, -back
		}
	}
	return cuts
}

// refundCuts has, for each refund, the units that were cut, and how much sooner the rest of its charge is back.
type refundCuts [maxLimits]struct{ refilled, sooner int64 }

// record makes the changes whole again, for the ticket's accounts.
func (cuts refundCuts) record(changes []receipt) {
	for i := range changes {
		changes[i].units -= cuts[i].refilled
		changes[i].until -= cuts[i].sooner
	}
}

// mayAsk reports whether a ticket's changes should go to the store. They are owed without asking if they follow a loan
// that the store does not have, or if the fallback has admitted the ticket and the outage goes on.
// A loan that has been written back becomes a receipt of the store's.
func (l *localPlan) mayAsk(changes []receipt, degraded bool) bool {
	if degraded && l.failing.Load() {
		return false
	}
	for i := range changes {
		if c := &changes[i]; c.debt != nil {
			mark, paid := l.ledger.Paid(c.debt)
			if !paid {
				return false
			}
			c.mark, c.debt = Mark(mark), nil
		}
	}
	return true
}

// owe gives a charge its debt. If the store may have counted it, that debt is in doubt from the start.
func (l *localPlan) owe(o memory.Owner, rule int, c *receipt, missed bool) {
	if missed {
		c.debt = l.add(o, rule, c)
		return
	}
	c.debt = new(debt)
	l.part.Sent(o, rule, c.units, l.clock.Now().UnixMicro(), false)
}

func (l *localPlan) add(o memory.Owner, rule int, c *receipt) *debt {
	return l.ledger.Add(writeback.Change[owedRule]{
		Owner: o, Rule: owedRule(l.whole[rule].Rule), Units: c.units, Mark: algorithm.Mark(c.mark), Until: c.until,
	})
}

// block holds on this replica whether or not the store has it.
func (l *localPlan) block(o memory.Owner, d time.Duration) {
	l.edits.Add(1)
	l.part.Block(o, d)
}

func (l *localPlan) reset(o memory.Owner) {
	l.edits.Add(1)
	l.part.Reset(o)
}

// cancel voids the debts that a Reset of the owner wipes.
func (l *localPlan) cancel(o memory.Owner) {
	for i := range l.whole {
		if r := &l.whole[i]; r.PerMember || o.Member == "" {
			l.ledger.Cancel(o, owedRule(r.Rule).Counter())
		}
	}
}
