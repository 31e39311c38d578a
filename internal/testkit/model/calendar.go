package model

import (
	"time"
	_ "time/tzdata" // for machines without zones

	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
)

// Zones draws time zones, most of them awkward.
func Zones() *rapid.Generator[*time.Location] {
	return rapid.Custom(func(t *rapid.T) *time.Location {
		zone, err := time.LoadLocation(pick(t, ZoneNames()...))
		if err != nil {
			t.Fatal(err)
		}
		return zone
	})
}

// ZoneNames lists what [Zones] draws from.
func ZoneNames() []string {
	return []string{
		"UTC",
		"America/Havana",      // midnight comes twice
		"America/Sao_Paulo",   // midnight was skipped, and the last hour repeated
		"America/St_Johns",    // fell back at 00:01, into the day before
		"America/Asuncion",    // skipped the midnight that began a month
		"America/Santiago",    // changes at 24:00
		"America/Nuuk",        // changes at -1:00
		"Pacific/Apia",        // skipped a day
		"Pacific/Kiritimati",  // skipped the last day of a year
		"Australia/Lord_Howe", // changes by half an hour
		"Antarctica/Troll",    // changes by two hours
		"Antarctica/Casey",    // fell back three hours, across midnight
		"Africa/Casablanca",   // changes twice in about a month
		"Africa/Cairo",        // changed four times in a year
		"Asia/Kathmandu",      // 45 minutes off the hour
		"Europe/Paris",
	}
}

// Instants draws times from about 1990 to 2045, many of them next to the end
// of a day or a month in zone, or to a change of its clocks.
func Instants(zone *time.Location) *rapid.Generator[time.Time] {
	return rapid.Custom(func(t *rapid.T) time.Time {
		year, month := 1990+rapid.IntRange(0, 54).Draw(t, "year"), rapid.IntRange(1, 12).Draw(t, "month")
		at := time.Date(year, time.Month(month), 1, 0, 0, 0, 0, zone)
		switch _, change := at.ZoneBounds(); {
		case !change.IsZero() && change.Year() <= year+1 && oneIn(t, 2):
			at = change
		case oneIn(t, 2):
			at = at.AddDate(0, 0, rapid.IntRange(0, 30).Draw(t, "day"))
		}
		near := pick(t, 0, -time.Microsecond, -time.Hour, -day, -1, time.Hour, 30*time.Second)
		if oneIn(t, 2) {
			near = time.Duration(drawAmount(t, int64(2*day))) - day
		}
		return at.Add(near).UTC()
	})
}

// Anchors draws the argument of [core.Limit.From]: none, any time, or one whose day and time
// of day lie next to those of near, as zone's clocks show them.
func Anchors(zone *time.Location, near time.Time) *rapid.Generator[time.Time] {
	return rapid.Custom(func(t *rapid.T) time.Time {
		switch {
		case oneIn(t, 3):
			return time.Time{}
		case oneIn(t, 3):
			return Instants(zone).Draw(t, "anchor")
		case oneIn(t, 3): // on a day that some months lack
			return time.Date(2026, time.January, rapid.IntRange(29, 31).Draw(t, "day"), 9, 30, 0, 0, zone)
		}
		// Another date has the times that the clocks skip on this one.
		r := near.In(zone).Add(pick(t, 0, -time.Second))
		month, date := r.Month()+pick[time.Month](t, 0, -2, 2), r.Day()+pick(t, 0, -7, 7)
		return time.Date(r.Year(), month, date, r.Hour(), r.Minute()+pick(t, 0, 30, -30, 1, 60), r.Second(), 0, zone)
	})
}

// CalendarEnd searches for the first instant after t at which the clocks of r's zone show
// a later window than they do at t or, under an anchor, than they ever have. It only reads
// the clocks, and never works out a renewal's date.
func CalendarEnd(r core.Rule, t time.Time) time.Time {
	t = t.Truncate(time.Microsecond)
	latest := windowShown(r, t)
	if steady := endOfOffset(r.Location, t.Add(-day), t); steady.Before(t) && !r.From.IsZero() {
		latest = max(latest, windowShown(r, steady))
	}
	isLater := func(t time.Time) bool { return windowShown(r, t) > latest }
	for {
		// Between two changes the clocks only go forward, so a binary search is right there.
		t = t.Add(time.Microsecond)
		last := endOfOffset(r.Location, t, t.Add(day))
		if isLater(last) {
			return firstOf(t, last, isLater)
		}
		t = last
	}
}

// windowShown names the window that the clocks show at t, by the date on which it begins.
func windowShown(r core.Rule, t time.Time) int64 {
	anchor := time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC) // a Monday
	if !r.From.IsZero() {
		anchor = r.From.In(r.Location)
	}
	t = t.In(r.Location)
	date := time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
	if timeOfDay(t) < timeOfDay(anchor) {
		date = date.Add(-day)
	}
	for {
		isTheLast := date.Add(day).Day() == 1
		switch {
		case r.Kind == core.KindDaily,
			r.Kind == core.KindWeekly && date.Weekday() == anchor.Weekday(),
			r.Kind == core.KindMonthly && (date.Day() == anchor.Day() || isTheLast && date.Day() < anchor.Day()):
			return date.Unix()
		}
		date = date.Add(-day)
	}
}

func timeOfDay(t time.Time) int64 {
	hour, minute, second := t.Clock()
	return int64((hour*60+minute)*60+second)*1e6 + int64(t.Nanosecond()/1e3)
}

// endOfOffset returns the last microsecond, up to last, before zone's clocks next change.
func endOfOffset(zone *time.Location, first, last time.Time) time.Time {
	_, offset := first.In(zone).Zone()
	hasChanged := func(t time.Time) bool {
		_, other := t.In(zone).Zone()
		return other != offset
	}
	if !hasChanged(last) {
		return last
	}
	return firstOf(first, last, hasChanged).Add(-time.Microsecond)
}

// firstOf returns the first microsecond from which is holds. It must hold at last.
func firstOf(first, last time.Time, is func(time.Time) bool) time.Time {
	for first.Before(last) {
		if middle := first.Add((last.Sub(first) / 2).Truncate(time.Microsecond)); is(middle) {
			last = middle
		} else {
			first = middle.Add(time.Microsecond)
		}
	}
	return last
}
