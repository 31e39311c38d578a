package core

import "slices"

// slidingSlots is how many slots of time a period is cut into.
const slidingSlots = 60

// slidingLog is the sliding window: never more than n units in any span of
// length per. It logs when each spent unit comes back. Units that come back in
// the same slot of time share an entry and wait for the last of them, so a log
// has at most 61 entries however large n is, and no unit is more than per/60
// late. Being late can only refuse, which keeps the promise exact.
//
// The zero log is unused. The methods that change a log reuse its entries.
type slidingLog struct {
	entries []logEntry // oldest first
	used    int64      // their sum
}

type logEntry struct {
	until int64
	units int64
}

func (l slidingLog) take(r *rule, a *ask, out *Outcome) slidingLog {
	live := l.at(a.now)
	if excess := live.used + r.need(a.cost) - r.capacity; excess > 0 {
		out.Wait = duration(live.whenBack(excess) - a.now)
	} else if a.spend && a.cost > 0 {
		l = l.charge(r, a.now, a.cost, out)
		live = l
	}
	out.Remaining = max(r.capacity-live.used, 0)
	if live.used > 0 {
		out.ResetAfter = duration(live.until() - a.now)
	}
	return l
}

func (l slidingLog) charge(r *rule, now, cost int64, out *Outcome) slidingLog {
	if live := l.at(now); live.used < l.used {
		l = slidingLog{append(l.entries[:0], live.entries...), live.used}
	}
	until := now + r.per
	if l.used > 0 {
		until = max(until, l.until()) // time may have run backwards
	}
	slot := r.slotStart(until)
	out.Charged, out.Mark = min(cost, maxUse-l.used), Mark{slot}
	switch {
	case out.Charged == 0:
	case l.used > 0 && l.until() >= slot:
		last := &l.entries[len(l.entries)-1]
		*last = logEntry{until, last.units + out.Charged}
	default:
		l.entries = append(l.entries, logEntry{until, out.Charged})
	}
	l.used += out.Charged
	return l
}

// refund takes units out of the entry that they were spent in, if it is still there.
func (l slidingLog) refund(r *rule, units int64, mark Mark) slidingLog {
	i := slices.IndexFunc(l.entries, func(e logEntry) bool { return r.slotStart(e.until) == mark[0] })
	if i < 0 {
		return l
	}
	units = min(units, l.entries[i].units)
	l.used -= units
	if l.entries[i].units -= units; l.entries[i].units == 0 {
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	return l
}

// at is the part of the log that has not come back by now.
func (l slidingLog) at(now int64) slidingLog {
	for len(l.entries) > 0 && l.entries[0].until <= now {
		l = slidingLog{l.entries[1:], l.used - l.entries[0].units}
	}
	return l
}

// whenBack is when that many of the used units will have come back.
func (l slidingLog) whenBack(units int64) int64 {
	i := 0
	for ; units > l.entries[i].units; i++ {
		units -= l.entries[i].units
	}
	return l.entries[i].until
}

// until is when a used log will be empty.
func (l slidingLog) until() int64 { return l.entries[len(l.entries)-1].until }

// slotStart rounds t down to its slot. Slots are counted from the Unix epoch,
// so that every store merges the same units.
func (r *rate) slotStart(t int64) int64 {
	width := (r.per + slidingSlots - 1) / slidingSlots
	into := t % width
	if into < 0 {
		into += width
	}
	return t - into
}
