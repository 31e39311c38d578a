package core_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/model"
)

func TestWindowEnd(t *testing.T) {
	for _, c := range []struct {
		name           string
		kind           core.Kind
		zone, from, to string
	}{
		{"midnight opens a day", core.KindDaily, "UTC", "2026-01-05T00:00:00Z", "2026-01-06T00:00:00Z"},
		{"the last nanosecond", core.KindDaily, "UTC", "2026-01-05T23:59:59.999999999Z", "2026-01-06T00:00:00Z"},
		{"the rule's zone, not the time's", core.KindDaily, "Asia/Kathmandu", "2026-01-05T20:00:00Z", "2026-01-07T00:00:00+05:45"},
		{"a skipped midnight", core.KindDaily, "America/Havana", "2026-03-07T12:00:00-05:00", "2026-03-08T01:00:00-04:00"},
		{"the first of two midnights", core.KindDaily, "America/Havana", "2026-10-31T12:00:00-04:00", "2026-11-01T00:00:00-04:00"},
		{"between two midnights", core.KindMonthly, "America/Havana", "2026-11-01T00:30:00-04:00", "2026-12-01T00:00:00-05:00"},
		{"a midnight put off by an hour", core.KindDaily, "America/Sao_Paulo", "2018-02-17T23:30:00-02:00", "2018-02-18T00:00:00-03:00"},
		{"a skipped day", core.KindDaily, "Pacific/Apia", "2011-12-29T12:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"from the 31st", core.KindMonthly, "UTC", "2026-01-31T12:00:00Z", "2026-02-01T00:00:00Z"},
		{"a century without a leap day", core.KindDaily, "UTC", "2100-02-28T12:00:00Z", "2100-03-01T00:00:00Z"},
		{"the 366th day, past the zone's table", core.KindMonthly, "Europe/Paris", "2040-12-31T12:00:00+01:00", "2041-01-01T00:00:00+01:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			zone, err := time.LoadLocation(c.zone)
			require.NoError(t, err)
			from, err := time.Parse(time.RFC3339, c.from)
			require.NoError(t, err)
			require.Equal(t, c.to, core.Rule{Kind: c.kind, Location: zone}.WindowEnd(from).In(zone).Format(time.RFC3339Nano))
			require.Equal(t, c.to, model.CalendarEnd(c.kind, zone, from).In(zone).Format(time.RFC3339Nano), "the model")
		})
	}
}

func TestWindowEndOffTheCalendar(t *testing.T) {
	from := time.Date(2026, time.March, 29, 0, 30, 0, 0, time.UTC)
	require.Equal(t, from.Add(time.Hour), core.Rule{Kind: core.KindFixed, Period: time.Hour}.WindowEnd(from))
}

func TestWindowEndAroundEveryClockChange(t *testing.T) {
	for _, name := range model.ZoneNames() {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		const week = 7 * 24 * time.Hour
		for at := time.Date(1990, time.January, 1, 0, 0, 0, 0, zone); at.Year() < 2042; at = at.Add(week) {
			_, change := at.ZoneBounds()
			if !change.After(at) || change.Sub(at) > week {
				continue
			}
			for _, d := range []time.Duration{-24 * time.Hour, -time.Hour, -time.Microsecond, 0, time.Hour} {
				requireWindowEnds(t, zone, change.Add(d))
			}
		}
	}
}

func requireWindowEnds(t require.TestingT, zone *time.Location, at time.Time) {
	for _, kind := range []core.Kind{core.KindDaily, core.KindMonthly} {
		got := core.Rule{Kind: kind, Location: zone}.WindowEnd(at)
		require.Equal(t, model.CalendarEnd(kind, zone, at).UTC(), got.UTC(), "a %v window from %v in %v", kind, at.In(zone), zone)
	}
}
