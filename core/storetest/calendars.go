package storetest

import (
	"time"
	_ "time/tzdata" // the suite must not depend on the machine's zones

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// window checks that a window which is used up at start ends after lasts.
func window(quota func(int64, *time.Location) core.Limit, zone, start string, lasts time.Duration) func(*bench) {
	return func(b *bench) {
		loc, err := time.LoadLocation(zone)
		require.NoError(b, err)
		b.start, err = time.Parse(time.RFC3339, start)
		require.NoError(b, err)
		l := b.limiter(quota(2, loc))
		b.at(0)
		require.Equal(b, lasts, b.passes(l, 2, 0).ResetAfter)
		b.at(lasts - us)
		b.refused(l, 1, us)
		b.at(lasts)
		require.GreaterOrEqual(b, b.passes(l, 1, 1).ResetAfter, 23*hour)
	}
}

func calendarRules() []rule {
	return []rule{
		{"a day ends at local midnight", window(core.Daily, "Asia/Kolkata", "2026-01-05T18:00:00+05:30", 6*hour)},
		{"a day can have 23 hours", window(core.Daily, "Europe/Paris", "2026-03-29T00:00:00+01:00", 23*hour)},
		{"a day can have 25 hours", window(core.Daily, "Europe/Paris", "2026-10-25T00:00:00+02:00", 25*hour)},
		{"a skipped midnight ends the day", window(core.Daily, "America/Sao_Paulo", "2018-11-03T12:00:00-03:00", 12*hour)},
		{"a repeated midnight ends one day", window(core.Daily, "America/Havana", "2025-11-01T12:00:00-04:00", 12*hour)},
		{"a repeated first hour is part of its day", window(core.Daily, "America/Havana", "2025-11-02T00:00:00-04:00", 25*hour)},
		{"a repeated last hour is part of its day", window(core.Daily, "America/Sao_Paulo", "2018-02-17T12:00:00-02:00", 13*hour)},
		{"a skipped day is skipped", window(core.Daily, "Pacific/Apia", "2011-12-29T12:00:00-10:00", 12*hour)},
		{"a month can end on the 31st", window(core.Monthly, "UTC", "2026-01-31T23:00:00Z", hour)},
		{"a month can end on the 28th", window(core.Monthly, "UTC", "2026-02-28T00:00:00Z", day)},
		{"a leap day is a day", window(core.Daily, "UTC", "2028-02-29T06:00:00Z", 18*hour)},
		{"a month can begin at a skipped midnight", window(core.Monthly, "America/Asuncion", "2023-09-30T12:00:00-04:00", 12*hour)},
		{"a month can have a leap day", window(core.Monthly, "UTC", "2028-02-01T00:00:00Z", 29*day)},
		{"a month can end the year", window(core.Monthly, "America/New_York", "2040-12-31T12:00:00-05:00", 12*hour)},
		{"a month can change its clocks", window(core.Monthly, "Europe/Paris", "2026-03-01T00:00:00+01:00", 31*day-hour)},
		{"a change of zone keeps the open window", func(b *bench) {
			b.passes(b.limiter(core.Daily(1, nil)), 1, 0)
			b.at(23 * hour)
			b.refused(b.limiter(core.Daily(1, time.FixedZone("", 2*3600))), 1, hour)
		}},
	}
}
