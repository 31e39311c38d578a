package memory

import (
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A plan that stands in for another store keeps what it has heard from that store, so that an
// outage renews no quota and lifts no block. A quota is a fixed or calendar window.
//
// Both are kept as a window, in a slot like any other, and so are bounded, evicted and swept as
// counters are. A quota's window has the units that the store said were used. A block's has one.
//
// Each answer replaces what was heard before. But the answers to calls that overlap can come in
// any order. So each slot has a stamp of when it was written, and each answer one of when its
// call began. If the slot is the newer, the stricter of the two stays.
//
//	stamp  call A             call B              the slot
//	    4  begins             begins
//	    5                     hears of a block    blocked, stamp 5
//	    5  hears of no block                      still blocked, since 5 is after 4
//
// A Reset leaves a stamp too, in a slot of its own. An answer whose call began before that may
// tell of what the Reset has wiped, and is ignored. The key's next answer will do.

const (
	// Another replica may lift a block without this one hearing of it, so a copy lasts no longer than this.
	longestBlock = time.Hour

	// A Reset's stamp outlasts any call that was under way.
	resetKeptFor = time.Minute

	// An answer takes a while to arrive, so two answers on one window put its end up to this far apart.
	endJitter = time.Second
)

// Stamp is a moment in the order of what a store has heard.
type Stamp uint64

// Stamp returns the present moment.
func (s *Store) Stamp() Stamp { return Stamp(s.stamps.Load()) }

// Answer is what the other store said of an owner.
type Answer struct {
	Asked    Stamp // from before the store was called
	Blocks   algorithm.Blocks
	Outcomes []Outcome // one for each rule, or none

	// Doubtful says that the answer may be out of date, or that the other store may have missed
	// a block that began here. Such an answer can make what was heard stricter, but no looser.
	Doubtful bool
}

// StandIn makes p the part that one of several replicas enforces while it cannot reach
// another store. whole has the N of each rule's whole limit. Call it before p is used.
func (p *Plan) StandIn(whole []int64, replicas int64) {
	p.replicas = replicas
	for i := range p.rules {
		if r := &p.rules[i]; r.Kind == algorithm.Fixed || r.Kind.IsCalendar() {
			r.whole = whole[i]
		}
	}
}

// Hear notes an answer.
func (p *Plan) Hear(o Owner, a *Answer) {
	var s step
	s.begin(p, o)
	defer s.end()
	if s.mayBeBlocked() || a.Blocks.Wait() > 0 {
		s.hear(s.blockRule(false), 1, min(a.Blocks.Key, longestBlock), a)
		s.hear(s.blockRule(true), 1, min(a.Blocks.Member, longestBlock), a)
	}
	for i := range a.Outcomes {
		if r, out := &p.rules[i], &a.Outcomes[i]; r.whole > 0 && s.hear(r.heard(), out.Used, out.ResetAfter, a) {
			s.endOwnWindow(r, out.ResetAfter)
		}
	}
}

// HearSettled notes that the other store has added units to each rule's counter, or given
// negative ones back to its open window. Its answer to that does not say what is used now.
func (p *Plan) HearSettled(o Owner, asked Stamp, units []int64) {
	var s step
	s.begin(p, o)
	defer s.end()
	for i := range p.rules {
		if p.rules[i].whole == 0 || s.wasResetSince(asked, p.rules[i].PerMember) {
			continue
		}
		r := p.rules[i].heard()
		c, now := s.slotOf(r), s.time.of(r.Kind)
		switch {
		case units[i] > 0:
			w, _ := c.window().Charge(&p.rules[i].Rate, now, units[i])
			s.saveHeard(r, w)
		case units[i] < 0 && c != nil && !s.isSince(asked, c): // A newer answer may have the refund in it already.
			c.set(c.until, max(c.value+units[i], 0), c.detail())
		}
	}
}

// HearReset is [Plan.Reset], and also forgets what was heard.
func (p *Plan) HearReset(o Owner) {
	var s step
	s.begin(p, o)
	defer s.end()
	s.reset(o)
	for i := range p.rules {
		if r := &p.rules[i]; r.PerMember || o.Member == "" {
			s.drop(r.heard())
		}
	}
	s.saveHeard(s.resetRule(true), algorithm.Window{End: s.time.steady + resetKeptFor.Microseconds()})
}

// hear weighs one window of an answer against r's slot, and reports whether it has kept the window.
func (s *step) hear(r *Rule, used int64, endsIn time.Duration, a *Answer) (kept bool) {
	c, now := s.slotOf(r), s.time.of(r.Kind)
	said, isOpen := algorithm.Window{End: now + endsIn.Microseconds(), Used: used}, used > 0 && endsIn > 0
	switch inDoubt := a.Doubtful || s.isSince(a.Asked, c); {
	case !isOpen && c != nil && !inDoubt:
		s.drop(r)
		return false
	case !isOpen, inDoubt && !isStricter(said, c.window(), now), s.wasResetSince(a.Asked, r.PerMember):
		return false
	}
	s.saveHeard(r, said)
	return true
}

// isStricter compares two answers of which either may be the newer. If a window has ended
// between them, the one that opened has far longer to go, and is the one that counts.
func isStricter(a, b algorithm.Window, now int64) bool {
	aLeft, bLeft := a.End-now, b.End-now
	if a.Used == b.Used || aLeft > 2*bLeft || bLeft > 2*aLeft {
		return aLeft > bLeft
	}
	return a.Used > b.Used
}

func (s *step) saveHeard(r *Rule, w algorithm.Window) {
	c := s.slotFor(r, s.slotOf(r), &r.Rate, w.End)
	c.set(w.End, w.Used, int64(s.store.stamps.Add(1)&detailMask))
}

// endOwnWindow keeps what this replica has admitted by itself from counting against the store's next window.
func (s *step) endOwnWindow(r *Rule, in time.Duration) {
	end := s.time.of(r.Kind) + in.Microseconds()
	if c := s.slotOf(r); c != nil && c.until > end+endJitter.Microseconds() {
		s.saveWindow(r, c, algorithm.Window{End: end, Used: c.value})
	}
}

// isSince reports whether c was stamped after asked. A slot has room for only the
// low bits of a stamp, so this compares their ages.
func (s *step) isSince(asked Stamp, c *slot) bool {
	now := s.store.Stamp()
	return c != nil && (now-Stamp(c.detail()))&detailMask < now-asked
}

func (s *step) wasResetSince(asked Stamp, member bool) bool {
	return s.isSince(asked, s.slotOf(s.resetRule(member)))
}

// share returns what r's own window is a share of. r must be a quota of a plan that stands in.
func (s *step) share(r *Rule) algorithm.Share {
	return algorithm.Share{Heard: s.slotOf(r.heard()).window(), Whole: r.whole, Replicas: s.replicas}
}

// heard names the slot for what was heard of r's quota.
func (r *Rule) heard() *Rule {
	return &Rule{Rate: algorithm.Rate{Kind: r.Kind, Capacity: r.whole}, PerMember: r.PerMember, id: bits.RotateLeft64(r.id, 32)}
}

// resetRule names the slot for the last Reset of the key, or of the member. Member "" shares
// its key's, as it shares its Reset.
func (p *Plan) resetRule(member bool) *Rule {
	return &Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: 1}, PerMember: member, id: bits.RotateLeft64(p.limiter, 32)}
}
