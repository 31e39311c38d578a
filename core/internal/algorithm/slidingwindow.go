package algorithm

import (
	"slices"
	"time"
)

// A Log cuts a period into slots, and so has at most MaxEntries entries.
const (
	slotsInPeriod = 60
	MaxEntries    = slotsInPeriod + 1
)

// Log is the sliding window, in the form known as a sliding log.
//
// Its promise: never more than N units in any span of one Period. It notes when
// each spent unit comes back, which is a Period after it was spent.
//
// Its trade-off: an entry for each request would take memory in proportion to N.
// So time is cut into slots of Period/60, counted from the Unix epoch. Units that
// are due back in the same slot share one entry, and all come back with the last
// of them. A unit can thus be up to Period/60 late, but never early, so the
// promise holds exactly.
//
// At 3 units in 60 s, where a slot is 1 s long:
//
//	  time  cost  answer       entries
//	   0 s     1  admitted     1 back at 60 s
//	20.2 s     1  admitted     1 at 60 s, 1 at 80.2 s
//	20.7 s     1  admitted     1 at 60 s, 2 at 80.7 s (80.2 and 80.7 share a slot)
//	  30 s     1  wait 30 s    the same; one unit is back at 60 s
//	  30 s     2  wait 50.7 s  the same; a second is back only at 80.7 s
//	  60 s     1  admitted     2 at 80.7 s, 1 at 120 s
//
// The methods that return a Log reuse the receiver's Entries, as append does.
type Log struct {
	Entries []Entry // soonest back first; the first few may be back already
	Used    int64   // the sum of their units
}

// Entry is units that come back together.
type Entry struct {
	Until int64 // when they are back
	Units int64
}

// Take decides a request.
func (l Log) Take(r *Rate, req Request) (Log, Outcome) {
	var out Outcome
	live := l.at(req.Now)
	if excess := live.Used - r.mostUsed(req.Cost); excess > 0 {
		out.Wait = duration(live.whenBack(excess) - req.Now)
	} else if req.Spend && req.Cost > 0 {
		l, out.Charged = l.Charge(r, req.Now, req.Cost)
		live = l
	}
	if out.Used = live.Used; out.Used > 0 {
		out.ResetAfter = duration(live.Until() - req.Now)
	}
	return l, out
}

// Charge adds units whether or not there is room, and returns how many it
// added. That is all of them, unless the debt has reached its bound.
func (l Log) Charge(r *Rate, now, units int64) (Log, int64) {
	if live := l.at(now); live.Used < l.Used { // drop the entries that are back
		l = Log{append(l.Entries[:0], live.Entries...), live.Used}
	}
	units = min(units, MaxUsed-l.Used)
	if units == 0 {
		return l, 0
	}
	if until := now + r.Period; l.Used > 0 && l.Until() >= r.slotStart(until) {
		// The newest entry is in the same slot, or in a later one if the clock
		// ran backwards.
		newest := &l.Entries[len(l.Entries)-1]
		*newest = Entry{max(newest.Until, until), newest.Units + units}
	} else {
		l.Entries = append(l.Entries, Entry{until, units})
	}
	l.Used += units
	return l, units
}

// Refund takes units out of the entry that mark names, if the log still has it.
func (l Log) Refund(r *Rate, now, units int64, mark Mark) Log {
	i := slices.IndexFunc(l.Entries, func(e Entry) bool { return r.slotStart(e.Until) == mark[0] })
	if i < 0 || now >= l.Until() {
		return l
	}
	units = min(units, l.Entries[i].Units)
	l.Used -= units
	if l.Entries[i].Units -= units; l.Entries[i].Units == 0 {
		l.Entries = slices.Delete(l.Entries, i, i+1)
	}
	return l
}

// NextAfter returns how long it is until a log that was charged at now has a unit left.
func (l Log) NextAfter(r *Rate, now int64) time.Duration {
	if excess := l.Used - r.mostUsed(1); excess > 0 {
		return duration(l.whenBack(excess) - now)
	}
	return 0
}

// Mark names the newest entry by its slot. The log must have an entry.
func (l Log) Mark(r *Rate) Mark { return Mark{r.slotStart(l.Until())} }

// Until returns when the last unit is back. The log must have an entry.
func (l Log) Until() int64 { return l.Entries[len(l.Entries)-1].Until }

// at returns the part of the log that is still in use at now.
func (l Log) at(now int64) Log {
	for len(l.Entries) > 0 && l.Entries[0].Until <= now {
		l = Log{l.Entries[1:], l.Used - l.Entries[0].Units}
	}
	return l
}

// whenBack returns when that many of the log's units will have come back.
func (l Log) whenBack(units int64) int64 {
	i := 0
	for ; units > l.Entries[i].Units; i++ {
		units -= l.Entries[i].Units
	}
	return l.Entries[i].Until
}

// slotStart rounds t down to the start of its slot. Slots are counted from the
// Unix epoch so that every store merges the same units.
func (r *Rate) slotStart(t int64) int64 {
	width := (r.Period + slotsInPeriod - 1) / slotsInPeriod
	into := t % width
	if into < 0 { // t is before 1970
		into += width
	}
	return t - into
}
