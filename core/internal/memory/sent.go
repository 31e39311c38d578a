package memory

import (
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A [Fallback] counts a unit that it has admitted in its own counter, until a snapshot has it. For that,
// a slot beside the counter notes how many of its units have been sent to the other store, and when.
//
//	                          own counter  sent  snapshot
//	200 are admitted                  200     0       100
//	they are written back             200   200       100
//	the store answers again             0     0       300
//
// Units that are never sent stay in the own counter. Otherwise each answer of a store
// that works only now and then would renew the replica's part.

func sentID(id uint64) uint64 { return bits.RotateLeft64(id, 11) }

func (r *Rule) sentRule() Rule {
	return Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: 1}, PerMember: r.PerMember, id: sentID(r.id)}
}

// Sent notes that units of a rule's own counter went to the other store at that time, and whether it is sure to have them.
func (f *Fallback) Sent(o Owner, rule int, units, at int64, sure bool) {
	var s step
	f.begin(&s, o)
	defer s.end()
	r := &s.rules[rule]
	sent, detail := s.sent(r)
	if detail = detail&inDoubt | at&timeMask; !sure {
		detail |= inDoubt
	}
	s.saveSent(r, sent+units, detail)
}

// Used returns how many units a rule's own counter has in use.
func (f *Fallback) Used(o Owner, rule int) int64 {
	var s step
	f.begin(&s, o)
	defer s.end()
	return s.used(&s.rules[rule])
}

// SentWithin reports whether units of a rule's own counter have been written back so recently, and no answer has them yet.
func (f *Fallback) SentWithin(o Owner, rule int, d time.Duration) bool {
	var s step
	f.begin(&s, o)
	defer s.end()
	sent, detail := s.sent(&s.rules[rule])
	return sent > 0 && s.since(detail) < d.Microseconds()
}

func (s *step) sent(r *Rule) (units, detail int64) {
	if c := s.locationFor(r.PerMember).get(sentID(r.id)); c != nil && c.until > s.time.steady {
		return c.value, c.detail()
	}
	return 0, 0
}

// saveSent notes no more units than the own counter has, and for no longer.
func (s *step) saveSent(r *Rule, units, detail int64) {
	var note algorithm.Window
	if units = min(units, s.used(r)); units > 0 {
		note = algorithm.Window{End: s.slotOf(r).until, Used: units}
	}
	s.saveTimed(new(r.sentRule()), note, detail)
}

// carryOver makes a rule's own counter ready for a new snapshot. It reports false for a read while units are
// in doubt, since a store can answer reads and lose all writes. The old snapshot and the own counter then say more.
func (f *Fallback) carryOver(s *step, report *Report, a *Answer, snapshot algorithm.Snapshot) bool {
	r, now := &s.rules[report.Rule], s.time.steady
	if c := s.slotOf(r); r.InFlight || c == nil || c.until <= now {
		return true
	}
	note := r.sentRule()
	sent, detail := s.sent(r)
	switch {
	case a.IsRead && detail&inDoubt != 0:
		return false
	case sent > 0 && !s.isNewer(s.slotOf(&note), a.HasWritesUntil):
		// Sent units may have come back by themselves since, and those that are still owed must not go in their place.
		units := min(sent, max(s.used(r)-report.Charges, 0))
		s.takeBack(r, units)
		sent -= units
	}
	before := f.of(s, report.Rule)
	after := algorithm.Fallback{Snapshot: snapshot, Whole: before.Whole, Replicas: before.Replicas}
	switch c := s.slotOf(r); {
	case c == nil:
	case r.Kind.IsWindow():
		s.saveWindow(r, c, after.Follow(c.window(), now))
	case report.Charges > 0:
		s.moveBucket(r, before, after)
	}
	s.saveSent(r, sent, detail)
	return true
}

// moveBucket makes r's own bucket, if it has one, begin to refill when the new snapshot has, and not the old.
func (s *step) moveBucket(r *Rule, before, after algorithm.Fallback) {
	if c, now := s.slotOf(r), s.time.steady; c != nil && r.Kind.IsBucket() {
		b := s.locationFor(r.PerMember).shard.bucket(c)
		s.saveBucket(r, c, b.Move(now+before.Lead(now).Microseconds(), now+after.Lead(now).Microseconds()))
	}
}

// takeBack takes the newest units out of r's counter.
func (s *step) takeBack(r *Rule, units int64) {
	for used := s.used(r); units > 0 && used > 0; {
		c, sh := s.slotOf(r), s.locationFor(r.PerMember).shard
		switch {
		case r.Kind.IsBucket():
			s.saveBucket(r, c, sh.bucket(c).Drain(s.time.steady, units))
		case r.Kind == algorithm.Sliding:
			s.refund(r, units, sh.log(c, new(inlineLog)).Mark(&r.Rate))
		default:
			s.refund(r, units, c.window().Mark())
		}
		left := s.used(r)
		units, used = units-(used-left), left
	}
}
