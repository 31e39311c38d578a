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

	Charges, Refunds int64 // units that the store is still owed
	Held             int64 // what [Fallback.Held] said before the store was asked
}

// Answer is what the other store has said of an owner.
type Answer struct {
	At     int64 // its clock
	Blocks algorithm.Blocks

	HasWritesUntil int64 // it is sure to have what was sent until then

	LosesTies bool // it is older than a snapshot of the same microsecond
	IsRead    bool // so it does not show that the store takes writes
	HasBlocks bool // it spoke of the blocks
	Overrules bool // it also ends those that were set on this replica
}

// asOf is the time by which the answer is put in order with others.
func (a *Answer) asOf() int64 {
	if a.LosesTies {
		return a.At - 1
	}
	return a.At
}

// Record replaces the snapshots, unless they are newer. If the store has given a request a
// permit, Record gives it one in the fallback too, and puts that one's mark in the report.
func (f *Fallback) Record(o Owner, a Answer, reports []Report) {
	var s step
	f.begin(&s, o)
	defer s.end()
	if a.HasBlocks && (s.mayBeBlocked() || a.Blocks.Wait() > 0) {
		s.recordBlock(false, &a, a.Blocks.Key)
		s.recordBlock(true, &a, a.Blocks.Member)
		if a.Overrules {
			s.saveBlock(false, 0)
			s.saveBlock(true, 0)
		}
	}
	for i := range reports {
		report := &reports[i]
		r, whole, out, cost := &s.rules[report.Rule], &f.whole[report.Rule].Rate, report.Outcome.Outcome, report.Cost
		switch {
		case r.InFlight:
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
		snapshot := algorithm.NewSnapshot(whole, a.At, cost, out)
		if report.Refunds > 0 && r.Kind != algorithm.Leaky {
			snapshot = snapshot.Refund(whole, report.Refunds)
		}
		switch c := s.locationFor(r.PerMember).get(restID(r.id)); {
		case !s.isNewer(c, a.asOf()):
			if f.carryOver(&s, report, &a, snapshot) {
				s.saveSnapshot(r, whole, snapshot, a.At)
			}
		case r.InFlight: // The newer answer has this permit, which was taken for another replica's.
			c.value = max(c.value-out.Charged*f.replicas, 0)
		}
	}
}

// A slot's detail has the low bits of the time of what it holds, and above those one flag.
const (
	inDoubt  = 1 << (detailBits - 1)
	timeMask = inDoubt - 1
)

// since returns how long ago the time in a slot's detail was. The low bits are enough for that.
func (s *step) since(detail int64) int64 { return (s.time.steady - detail) & timeMask }

// isNewer reports whether c was written for a later time than at.
func (s *step) isNewer(c *slot, at int64) bool {
	return c != nil && s.since(c.detail()) < s.time.steady-at
}

// orNothing returns w or, if that is empty and replaces a slot, a window that keeps the slot's time until all older answers are in.
func (s *step) orNothing(r *Rule, w algorithm.Window) algorithm.Window {
	switch {
	case w.Used > 0:
		return w
	case s.slotOf(r) == nil:
		return algorithm.Window{}
	}
	return algorithm.Window{End: s.time.steady + time.Second.Microseconds()}
}

// saveTimed is saveWindow for a slot that has a time. A zero window drops it.
func (s *step) saveTimed(r *Rule, w algorithm.Window, detail int64) {
	if w.End == 0 {
		s.drop(r)
		return
	}
	s.slotFor(r, s.slotOf(r), &r.Rate, w.End).set(w.End, w.Used, detail)
}

func restID(id uint64) uint64 { return bits.RotateLeft64(id, 21) }

func nextID(id uint64) uint64 { return bits.RotateLeft64(id, 42) }

func (s *step) snapshot(r *Rule) algorithm.Snapshot {
	loc := s.locationFor(r.PerMember)
	return algorithm.Snapshot{Next: loc.get(nextID(r.id)).window(), Rest: loc.get(restID(r.id)).window()}
}

// refundSnapshot leaves a bucket alone that has moved to a faster plan. Taking out the time that the
// units need under this plan would free many more.
func (s *step) refundSnapshot(r *Rule, whole *algorithm.Rate, units int64) {
	snapshot, now := s.snapshot(r), s.time.steady
	if c := s.locationFor(r.PerMember).get(restID(r.id)); c != nil && r.Kind.IsBucket() {
		if at := now - s.since(c.detail()); snapshot.UsedAt(whole, at) < snapshot.Rest.Used {
			return
		}
		snapshot.Rest.Used = snapshot.UsedAt(whole, now)
	}
	s.saveSnapshot(r, whole, snapshot.Refund(whole, units), now)
}

func (s *step) saveSnapshot(r *Rule, whole *algorithm.Rate, snapshot algorithm.Snapshot, at int64) {
	// Only eviction reads a snapshot's capacity. It is rounded down to three bits, since a shard
	// keeps each distinct rate, and every customer's quota may differ.
	dropped := max(bits.Len64(uint64(whole.Capacity))-3, 0)
	slot := Rule{Rate: algorithm.Rate{Kind: algorithm.Fixed, Capacity: whole.Capacity >> dropped << dropped}, PerMember: r.PerMember, id: restID(r.id)}
	s.saveTimed(&slot, s.orNothing(&slot, snapshot.Rest), at&timeMask)
	if r.Kind == algorithm.Sliding {
		slot.id, slot.Capacity = nextID(r.id), 1
		s.saveWindow(&slot, s.slotOf(&slot), snapshot.Next)
	}
}

// recordBlock keeps the block's true end as the slot's value, since the slot may end sooner.
func (s *step) recordBlock(onMember bool, a *Answer, d time.Duration) {
	r, at := s.blockRule(onMember), a.At
	if r.id = restID(r.id); s.isNewer(s.slotOf(&r), a.asOf()) {
		return
	}
	var block algorithm.Window
	if d > 0 {
		block = algorithm.Window{End: at + min(d, longestBlock).Microseconds(), Used: at + d.Microseconds()}
	}
	s.saveTimed(&r, s.orNothing(&r, block), at&timeMask)
}

// recordedBlock returns how long the other store has said that a block lasts.
func (s *step) recordedBlock(onMember bool) time.Duration {
	if c := s.locationFor(onMember).get(restID(s.blockID(onMember))); c != nil && c.until > s.time.steady {
		return algorithm.BlockLeft(c.value, s.time.steady)
	}
	return 0
}
