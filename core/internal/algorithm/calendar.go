package algorithm

import "time"

// windowEnd returns when a window that opens at now ends.
func (r *Rate) windowEnd(now int64) int64 {
	if r.Kind.IsCalendar() {
		return CalendarEnd(r.Kind, r.Zone, time.UnixMicro(now)).UnixMicro()
	}
	return now + r.Period
}

// CalendarEnd returns the first instant after t of the next day in zone or, for
// [Monthly], of the next month.
func CalendarEnd(kind Kind, zone *time.Location, t time.Time) time.Time {
	t = t.In(zone)
	year, month, day := t.Date()
	midnight := time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
	if kind == Monthly {
		midnight = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	}

	// A change of clocks can skip midnight or repeat it, and time.Date does not
	// say which instant it picks then. So this tries the zone's present offset
	// from UTC, and moves on to the next if the clocks change before midnight.
	for {
		_, offset := t.Zone()
		end := midnight.Add(-time.Duration(offset) * time.Second).In(zone)
		if end.Before(t) {
			return t // the clocks jumped over midnight
		}
		_, change := t.ZoneBounds()
		if !change.After(t) || end.Before(change) {
			return end
		}
		t = change
	}
}
