package algorithm

import "time"

// Calendar says when a [Daily], [Weekly] or [Monthly] window ends.
//
// Its promise: one renewal in each day, week or month, at the first instant at which the zone's
// clocks show the anchor's time or a later one. So a time that they repeat renews once, and a
// time that they skip renews when they jump. A month that lacks the anchor's day renews on its last.
//
// Without an anchor, a window ends whenever the date moves on to another day, week or month.
//
// Monthly in Paris, from 31 January 2027 at 02:30:
//
//	28 February  02:30  the month has no 31st
//	31 March     02:30
//	30 April     02:30
//	31 October   02:30  in summer time, and not again an hour later
type Calendar struct {
	Zone *time.Location
	From time.Time // the anchor; zero for none
}

// windowEnd returns when a window that opens at now ends.
func (r *Rate) windowEnd(now int64) int64 {
	if r.Kind.IsCalendar() {
		return r.NextRenewal(r.Kind, time.UnixMicro(now)).UnixMicro()
	}
	return now + r.Period
}

// NextRenewal returns the first renewal after t.
func (c Calendar) NextRenewal(kind Kind, t time.Time) time.Time {
	now, anchor := c.reading(t), time.Time{} // The zero Time is a Monday and a first, at midnight.
	if !c.From.IsZero() {
		anchor = c.reading(c.From)
	}
	for ahead := 0; ; ahead++ {
		due := renewalDate(kind, anchor, now, ahead).Add(anchor.Sub(anchor.Truncate(day)).Truncate(time.Microsecond))
		if !due.After(now) {
			continue
		}
		// The search starts early enough for any change of the clocks. That may be before t, since
		// clocks that have just gone back may have shown the anchor's time already.
		start := t.Add(due.Sub(now) - 2*day)
		if c.From.IsZero() && start.Before(t) {
			start = t
		}
		if renewal := c.firstShowing(due, start); renewal.After(t) {
			return renewal
		}
	}
}

const day = 24 * time.Hour

// reading returns what the zone's clocks show at t. It is written as a time in UTC,
// where every day has 24 hours.
func (c Calendar) reading(t time.Time) time.Time {
	_, offset := t.In(c.Zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// renewalDate returns the anchor's date in the day, week or month that lies so many ahead of now's.
func renewalDate(kind Kind, anchor, now time.Time, ahead int) time.Time {
	year, month, date := now.Date()
	switch kind {
	case Weekly:
		date += 7*ahead + int(anchor.Weekday()-now.Weekday())
	case Monthly:
		month += time.Month(ahead)
		date = min(anchor.Day(), time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	default:
		date += ahead
	}
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
}

// firstShowing returns the first instant from start on at which the clocks show a reading, or a later one.
//
// time.Date does not say which instant it picks for a reading that is skipped or repeated.
// So this tries each of the zone's offsets from UTC in turn, for as long as that one holds.
func (c Calendar) firstShowing(reading, start time.Time) time.Time {
	for t := start.In(c.Zone); ; {
		_, offset := t.Zone()
		showing := reading.Add(-time.Duration(offset) * time.Second).In(c.Zone)
		if showing.Before(t) {
			return t // The clocks jumped over it.
		}
		_, change := t.ZoneBounds()
		if !change.After(t) || showing.Before(change) {
			return showing
		}
		t = change
	}
}
