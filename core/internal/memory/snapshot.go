package memory

import (
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A plan that is the fallback for another store keeps a snapshot of that store's answers, so that an
// outage renews no quota and lifts no block. A quota is a fixed or calendar window.
//
// Both are kept as a window, in a slot like any other, and so are bounded, evicted and swept as
// counters are. A quota's window has the units that the store said were used. A block's has one.
//
// Each answer replaces the snapshot. But the answers to calls that overlap can come in
// any order. So each slot has a stamp of when it was written, and each answer one of when its
// call began. If the slot is the newer, the stricter of the two stays.
//
//	stamp  call A             call B              the slot
//	    4  begins             begins
//	    5                     reports a block     blocked, stamp 5
//	    5  reports no block                       still blocked, since 5 is after 4
//
// A Reset leaves a stamp too, in a slot of its own. An answer whose call began before that may
// tell of what the Reset has wiped, and is ignored. The key's next answer will do.

const (
	// Another replica may lift a block without this one knowing, so a copy lasts no longer than this.
	longestBlock = time.Hour

	// A Reset's stamp outlasts any call that was under way.
	resetKeptFor = time.Minute

	// A window ends later here than in the other store: by the time that an answer takes to arrive
	// or, on the calendar, by as much as our clock is behind. These are the most that are allowed for.
	mostDelay = time.Second
	mostSkew  = time.Minute

	// A slot's detail has the low bits of its stamp, and above those its window's name.
	stampBits = 24
	stampMask = 1<<stampBits - 1
)

// Stamp is a moment in the order of the answers that a store has recorded.
type Stamp uint64

// Stamp returns the present moment.
func (s *Store) Stamp() Stamp { return Stamp(s.stamps.Load()) }

// Answer is what the other store said of an owner.
type Answer struct {
	Asked    Stamp // from before the store was called
	At       int64 // its clock, in Unix microseconds
	Blocks   algorithm.Blocks
	Outcomes []Outcome // one for each rule, or none

	// Doubtful says that the answer may be out of date, or that the other store may have missed
	// a block that began here. Such an answer can make a snapshot stricter, but no looser.
	Doubtful bool
}

// snapshot is one of the other store's windows, with its end by this process's clock. That end
// moves with the time that each answer takes to arrive, so the window has a name besides.
type snapshot struct {
	algorithm.Window
	name int64
}

// nameOf makes 16 bits of a window's end by the other store's clock. The divisor is
// a prime, since the ends on a calendar are all round numbers.
func nameOf(end int64) int64 { return int64(uint64(end) % 65521) }

func (c *slot) snapshot() snapshot {
	if c == nil {
		return snapshot{}
	}
	return snapshot{c.window(), c.detail() >> stampBits}
}

func (w snapshot) isStricterThan(other snapshot) bool {
	if w.name == other.name && w.Used != other.Used {
		return w.Used > other.Used
	}
	return w.End > other.End
}

// Record notes an answer.
func (p *Plan) Record(o Owner, a *Answer) {
	var s step
	s.begin(p, o)
	defer s.end()
	if s.mayBeBlocked() || a.Blocks.Wait() > 0 {
		s.record(new(s.blockRule(false)), 1, min(a.Blocks.Key, longestBlock), a)
		s.record(new(s.blockRule(true)), 1, min(a.Blocks.Member, longestBlock), a)
	}
	for i := range a.Outcomes {
		if r, out := &p.rules[i], &a.Outcomes[i]; r.whole > 0 {
			if end, kept := s.record(new(r.snapshotRule()), out.Used, out.ResetAfter, a); kept {
				s.followWindow(r, end)
			}
		}
	}
}

// record weighs one window of an answer against r's slot. If it keeps the window, it returns its end.
func (s *step) record(r *Rule, used int64, endsIn time.Duration, a *Answer) (end int64, kept bool) {
	end, endThere := s.time.of(r.Kind)+endsIn.Microseconds(), a.At+endsIn.Microseconds()
	if r.Kind.IsCalendar() && end < endThere && endThere-end < mostSkew.Microseconds() {
		end = endThere // Any sooner, the fallback would renew then, and once more when our own clock gets there.
	}
	c, said, isOpen := s.slotOf(r), snapshot{algorithm.Window{End: end, Used: used}, nameOf(endThere)}, used > 0 && endsIn > 0
	switch inDoubt := a.Doubtful || s.isSince(a.Asked, c); {
	case !isOpen && c != nil && !inDoubt:
		s.drop(r)
		return 0, false
	case !isOpen, inDoubt && !said.isStricterThan(c.snapshot()), s.wasResetSince(a.Asked, r.PerMember):
		return 0, false
	}
	s.saveSnapshot(r, said)
	return end, true
}

// Settled is a change that the other store has made to a counter. Its answer to that does not say what is used now.
type Settled struct {
	Units     int64 // negative for a refund
	WindowEnd int64 // of the window that a refund is for, by that store's clock
}

// RecordSettled notes a change to each rule's counter.
func (p *Plan) RecordSettled(o Owner, asked Stamp, changes []Settled) {
	var s step
	s.begin(p, o)
	defer s.end()
	for i, change := range changes {
		if p.rules[i].whole == 0 || s.wasResetSince(asked, p.rules[i].PerMember) {
			continue
		}
		r := new(p.rules[i].snapshotRule())
		c := s.slotOf(r)
		switch w := c.snapshot(); {
		case change.Units > 0:
			charged, _ := w.Charge(&p.rules[i].Rate, s.time.of(r.Kind), change.Units)
			if charged.End != w.End { // It has opened a window whose name is not known.
				w.name = 0
				s.followWindow(&p.rules[i], charged.End)
			}
			s.saveSnapshot(r, snapshot{charged, w.name})
		case c == nil, w.name != nameOf(change.WindowEnd): // A refund reaches no other window.
		case !s.isSince(asked, c): // A newer answer may have the refund in it already.
			c.value = max(c.value+change.Units, 0)
		}
	}
}

// RecordReset is [Plan.Reset], and also forgets the snapshots.
func (p *Plan) RecordReset(o Owner) {
	var s step
	s.begin(p, o)
	defer s.end()
	s.reset(o)
	for i := range p.rules {
		if r := &p.rules[i]; r.PerMember || o.Member == "" {
			s.drop(new(r.snapshotRule()))
		}
	}
	s.saveSnapshot(new(s.resetRule(true)), snapshot{Window: algorithm.Window{End: s.time.steady + resetKeptFor.Microseconds()}})
}

func (s *step) saveSnapshot(r *Rule, w snapshot) {
	c := s.slotFor(r, s.slotOf(r), &r.Rate, w.End)
	c.set(w.End, w.Used, w.name<<stampBits|int64(s.store.stamps.Add(1)&stampMask))
}

// isSince reports whether c was stamped after asked. It compares their ages, for which the low bits
// are enough. On the rare occasion that a very old slot passes for new, one answer goes unheeded.
func (s *step) isSince(asked Stamp, c *slot) bool {
	now := s.store.Stamp()
	return c != nil && (now-Stamp(c.detail()))&stampMask < now-asked
}

func (s *step) wasResetSince(asked Stamp, member bool) bool {
	return s.isSince(asked, s.slotOf(new(s.resetRule(member))))
}

// snapshotRule names the slot for the snapshot of r's quota. Only eviction reads its capacity. That is rounded
// down to three bits, since a shard keeps each distinct rate, and every customer's quota may differ.
func (r *Rule) snapshotRule() Rule {
	dropped := max(bits.Len64(uint64(r.whole))-3, 0)
	return Rule{Rate: algorithm.Rate{Kind: r.Kind, Capacity: r.whole >> dropped << dropped}, PerMember: r.PerMember, id: bits.RotateLeft64(r.id, 32)}
}

// resetRule names the slot for the last Reset of the key, or of the member. Member "" shares
// its key's, as it shares its Reset.
func (p *Plan) resetRule(member bool) Rule {
	return Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: 1}, PerMember: member, id: bits.RotateLeft64(p.limiter, 32)}
}
