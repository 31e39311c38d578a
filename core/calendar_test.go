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
		{"a date that was taken back, and comes again", core.KindDaily, "America/St_Johns", "2006-10-28T23:30:00-03:30", "2006-10-29T00:00:00-03:30"},
		{"Sunday ends a week", core.KindWeekly, "Europe/Paris", "2026-03-29T12:00:00+02:00", "2026-03-30T00:00:00+02:00"},
		{"Monday opens one", core.KindWeekly, "UTC", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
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
			require.Equal(t, c.to, model.CalendarEnd(core.Rule{Kind: c.kind, Location: zone}, from).In(zone).Format(time.RFC3339Nano), "the model")
		})
	}
}

func TestRenewalsFromAnAnchor(t *testing.T) {
	// Each text is followed by a start, and then by the renewals that come one after another.
	for text, times := range map[string][]string{
		"calendar 1/month from=2026-01-31T09:30:00Z": {
			"2026-01-31T09:30:00Z", "2026-02-28T09:30:00Z", "2026-03-31T09:30:00Z", "2026-04-30T09:30:00Z", "2026-05-31T09:30:00Z",
		},
		"calendar 1/month from=2090-08-30":                           {"2028-01-30T00:00:00Z", "2028-02-29T00:00:00Z", "2028-03-30T00:00:00Z"},
		"calendar 1/month from=2024-02-29":                           {"2100-02-01T00:00:00Z", "2100-02-28T00:00:00Z", "2100-03-29T00:00:00Z"},
		"calendar 1/month from=2026-02-01T00:30:00+01:00":            {"2026-04-01T00:00:00Z", "2026-04-30T23:30:00Z"},
		"calendar 1/month from=2026-01-31T23:30:00Z tz=Europe/Paris": {"2026-02-15T00:00:00+01:00", "2026-03-01T00:30:00+01:00", "2026-04-01T00:30:00+02:00"},
		"calendar 1/week from=2026-01-31T09:30:00.000001Z":           {"2026-01-03T09:30:00Z", "2026-01-03T09:30:00.000001Z", "2026-01-10T09:30:00.000001Z"},
		"calendar 1/day tz=Europe/Paris from=2026-01-01T02:30":       {"2026-03-28T12:00:00+01:00", "2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"},
		"calendar 1/day tz=Europe/Paris from=2026-07-01T02:30":       {"2026-10-24T12:00:00+02:00", "2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"},
		"calendar 1/day tz=Europe/Paris from=2026-07-02T02:30":       {"2026-10-25T02:15:00+01:00", "2026-10-26T02:30:00+01:00"},
		// These anchors name a time that the clocks skipped on that very day.
		"calendar 1/month tz=America/Havana from=2026-03-08":    {"2026-03-01T00:00:00-05:00", "2026-03-08T01:00:00-04:00", "2026-04-08T00:00:00-04:00"},
		"calendar 1/week tz=Europe/Paris from=2026-03-29T02:30": {"2026-03-30T00:00:00+02:00", "2026-04-05T02:30:00+02:00"},
	} {
		limit, err := core.ParseLimit(text)
		require.NoError(t, err)
		rule := limiterOf(limit).Rules()[0]
		for i, want := range times[1:] {
			at, err := time.Parse(time.RFC3339, times[i])
			require.NoError(t, err)
			require.Equal(t, want, rule.WindowEnd(at).Format(time.RFC3339Nano), text)
			require.Equal(t, want, model.CalendarEnd(rule, at).In(rule.Location).Format(time.RFC3339Nano), "the model of %s", text)
		}
	}
}

func TestFromTakesAnInstant(t *testing.T) {
	now, quota := time.Now(), core.Monthly(5, nil)
	names := map[core.Limit]string{quota: "plain", quota.From(now): "anchored"} // Limits are compared with ==.
	require.Equal(t, "anchored", names[quota.From(now.Truncate(time.Microsecond).In(time.FixedZone("", 3600)))])
	require.Equal(t, "plain", names[quota.From(now).From(time.Time{})])
	for want, limit := range map[string]core.Limit{
		"only a Daily, Weekly or Monthly": core.FixedWindow(5, time.Hour).From(now),
		"from an anchor":                  core.InFlight(5).From(now),
		"the year 58049":                  quota.From(time.Unix(1769700000000, 0)), // milliseconds, taken for seconds
	} {
		_, err := limiterOf(quota).Plan(limit)
		require.ErrorContains(t, err, want)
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
				requireWindowEnds(t, zone, time.Time{}, change.Add(d))
				requireWindowEnds(t, zone, change.Add(-week-30*time.Minute), change.Add(d))
				requireWindowEnds(t, zone, change.Add(-week+30*time.Minute), change.Add(d))
			}
		}
	}
}

func requireWindowEnds(t require.TestingT, zone *time.Location, anchor, at time.Time) {
	for _, kind := range []core.Kind{core.KindDaily, core.KindWeekly, core.KindMonthly} {
		rule := core.Rule{Kind: kind, Location: zone, From: anchor}
		require.Equal(t, model.CalendarEnd(rule, at).UTC(), rule.WindowEnd(at).UTC(),
			"a %v window that opens at %v in %v, from %v", kind, at.In(zone), zone, anchor.In(zone))
	}
}
