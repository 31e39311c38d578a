package memory

import (
	"math/bits"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A [Fallback] keeps a snapshot of the other store's last answer, so that an outage renews no limit
// and lifts no block. A snapshot is one or two windows, each in a slot like any other. So it is
// bounded, evicted and swept as a counter is.

// Another replica may lift a block without this one knowing, so a copy lasts no longer than this.
const longestBlock = time.Hour

// Report is what the other store has said of one counter.
type Report struct {
	Rule    int // its index
	Cost    int64
	Outcome Outcome

	// Held is what [Fallback.Held] said before the store was asked.
	Held int64
}

// Answer is what the other store has said of an owner.
type Answer struct {
	At     int64 // its clock
	Blocks algorithm.Blocks

	HasBlocks bool // it spoke of the blocks
	Overrules bool // it also ends those that were set on this replica
}

// Record replaces the snapshots. If the store has given a request a permit, Record gives it one
// in the fallback too, and puts that one's mark in the report.
func (f *Fallback) Record(o Owner, a Answer, reports []Report) {
	var s step
	f.begin(&s, o)
	defer s.end()
	if a.HasBlocks && (s.mayBeBlocked() || a.Blocks.Wait() > 0) {
		s.recordBlock(false, a.At, a.Blocks.Key)
		s.recordBlock(true, a.At, a.Blocks.Member)
		if a.Overrules {
			s.saveBlock(false, 0)
			s.saveBlock(true, 0)
		}
	}
	for i := range reports {
		report := &reports[i]
		r, whole, out, cost := &s.rules[report.Rule], &f.whole[report.Rule], report.Outcome.Outcome, report.Cost
		switch {
		case whole.InFlight:
			// The replica's own permits are counted one by one, so they must not be in the snapshot too.
			// It takes each out once for every replica, since what the snapshot leaves is divided by them.
			held := max(report.Held, s.used(r)) + out.Charged
			out.Used, out.Wait = out.Used-min(held, algorithm.Part(out.Used, f.replicas))*f.replicas, 0
			if out.Charged > 0 {
				_, report.Outcome.Mark = s.charge(r, out.Charged, 0)
			}
		case out.Wait <= a.Blocks.Wait(): // Any Wait is the block's.
			out.Wait, cost = report.Outcome.NextAfter, 1
		}
		s.saveSnapshot(r, &whole.Rate, algorithm.NewSnapshot(&whole.Rate, a.At, cost, out))
		if !whole.InFlight {
			f.forgetDelivered(&s, report.Rule)
		}
	}
}

// Delivered notes that the other store has been given units of a rule's own counter. They stay
// in that counter until the store's next answer, which has them.
func (f *Fallback) Delivered(o Owner, rule int, units int64) {
	var s step
	f.begin(&s, o)
	defer s.end()
	r := &s.rules[rule]
	if own := s.slotOf(r); own != nil {
		note, until := r.deliveredRule(), own.until
		w, _ := s.slotOf(&note).window().Charge(&note.Rate, s.time.steady, units)
		s.saveWindow(&note, s.slotOf(&note), algorithm.Window{End: until, Used: w.Used})
	}
}

// forgetDelivered leaves in a rule's own counter the units that its new snapshot may lack: those
// that are still owed, are in doubt, or have lapsed. Otherwise each answer would renew the replica's part.
func (f *Fallback) forgetDelivered(s *step, i int) {
	r, now := &s.rules[i], s.time.steady
	if c := s.slotOf(r); c == nil || c.until <= now {
		return
	}
	note := r.deliveredRule()
	if delivered := s.slotOf(&note).window(); delivered.End > now {
		s.takeBack(r, delivered.Used)
	}
	s.drop(&note)
	if c := s.slotOf(r); c != nil && r.Kind.IsWindow() {
		s.saveWindow(r, c, f.of(s, i).Follow(c.window(), now))
	}
}

// takeBack takes the newest units out of r's counter.
func (s *step) takeBack(r *Rule, units int64) {
	for used := s.used(r); units > 0 && used > 0; {
		c, sh := s.slotOf(r), s.locationFor(r.PerMember).shard
		switch {
		case r.Kind.IsBucket():
			s.saveBucket(r, c, sh.bucket(c).Refund(s.time.steady, units))
		case r.Kind == algorithm.Sliding:
			s.refund(r, units, sh.log(c, new(inlineLog)).Mark(&r.Rate))
		default:
			s.refund(r, units, c.window().Mark())
		}
		left := s.used(r)
		units, used = units-(used-left), left
	}
}

// deliveredRule names the slot for how many units of r's own counter the other store has been given.
func (r *Rule) deliveredRule() Rule {
	return Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: 1}, PerMember: r.PerMember, id: deliveredID(r.id)}
}

func deliveredID(id uint64) uint64 { return bits.RotateLeft64(id, 11) }

func restID(id uint64) uint64 { return bits.RotateLeft64(id, 21) }

func nextID(id uint64) uint64 { return bits.RotateLeft64(id, 42) }

func (s *step) snapshot(r *Rule) algorithm.Snapshot {
	loc := s.locationFor(r.PerMember)
	return algorithm.Snapshot{Next: loc.get(nextID(r.id)).window(), Rest: loc.get(restID(r.id)).window()}
}

func (s *step) saveSnapshot(r *Rule, whole *algorithm.Rate, snapshot algorithm.Snapshot) {
	// Only eviction reads a snapshot's capacity. It is rounded down to three bits, since a shard
	// keeps each distinct rate, and every customer's quota may differ.
	dropped := max(bits.Len64(uint64(whole.Capacity))-3, 0)
	slot := Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: whole.Capacity >> dropped << dropped}, PerMember: r.PerMember, id: restID(r.id)}
	snapshot.Rest.Used = max(snapshot.Rest.Used, 0)
	s.saveWindow(&slot, s.slotOf(&slot), snapshot.Rest)
	if r.Kind == algorithm.Sliding {
		slot.id, slot.Capacity = nextID(r.id), 1
		s.saveWindow(&slot, s.slotOf(&slot), snapshot.Next)
	}
}

// recordBlock keeps the block's true end as the slot's value, since the slot may end sooner.
func (s *step) recordBlock(onMember bool, at int64, d time.Duration) {
	r := s.blockRule(onMember)
	if r.id = restID(r.id); d == 0 {
		s.drop(&r)
		return
	}
	s.saveWindow(&r, s.slotOf(&r), algorithm.Window{End: at + min(d, longestBlock).Microseconds(), Used: at + d.Microseconds()})
}

// recordedBlock returns how long the other store has said that a block lasts.
func (s *step) recordedBlock(onMember bool) time.Duration {
	if c := s.locationFor(onMember).get(restID(s.blockID(onMember))); c != nil && c.until > s.time.steady {
		return algorithm.BlockLeft(c.value, s.time.steady)
	}
	return 0
}
