package model

import (
	"sort"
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

// CalendarEnd searches for the first instant after t at which zone's clocks
// show a later day or, for [core.KindMonthly], a later month.
func CalendarEnd(kind core.Kind, zone *time.Location, t time.Time) time.Time {
	page := func(t time.Time) int {
		year, month, date := t.In(zone).Date()
		if kind == core.KindMonthly {
			date = 0
		}
		return (year*12+int(month))*32 + date
	}
	today := page(t)
	for page(t.Add(2*day)) <= today {
		t = t.Add(day)
	}
	// A day can begin and be taken back a minute later, but only on a quarter hour.
	const stride = 15 * time.Minute
	t = t.Truncate(stride)
	for page(t.Add(stride)) <= today {
		t = t.Add(stride)
	}
	after := func(seconds int) time.Time { return t.Add(time.Duration(seconds) * time.Second) }
	return after(sort.Search(int(stride/time.Second), func(s int) bool { return page(after(s)) > today }))
}
