package core

import "time"

// WindowEnd returns when a window of this rule that opens at t ends: on the
// calendar, the first instant of the next day or month; otherwise t + Period.
func (r Rule) WindowEnd(t time.Time) time.Time {
	if !r.Kind.calendar() {
		return t.Add(r.Period)
	}
	t = t.In(r.Location)
	year, month, day := t.Date()
	midnight := time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
	if r.Kind == KindMonthly {
		midnight = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	}

	// A change of clocks can skip midnight or repeat it, and time.Date does
	// not say which instant it picks then. So try each offset ahead in turn.
	for {
		_, offset := t.Zone()
		end := midnight.Add(-time.Duration(offset) * time.Second).In(r.Location)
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

func (r *rule) windowEnd(now int64) int64 {
	if r.kind.calendar() {
		return r.WindowEnd(time.UnixMicro(now)).UnixMicro()
	}
	return now + r.per
}
