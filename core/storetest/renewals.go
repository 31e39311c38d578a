package storetest

import (
	"time"

	"github.com/sluice/sluice/core"
)

func renewalRules() []rule {
	// from anchors a quota at 02:30 on that day of January 2026, whose 1st is a Thursday.
	from := func(quota func(int64, *time.Location) core.Limit, date int) func(int64, *time.Location) core.Limit {
		return func(n int64, loc *time.Location) core.Limit {
			return quota(n, loc).From(time.Date(2026, time.January, date, 2, 30, 0, 0, loc))
		}
	}
	return []rule{
		{"a week ends when Monday begins", window(core.Weekly, "Asia/Kolkata", "2026-01-11T18:00:00+05:30", 6*hour)},
		{"a week can change its clocks", window(core.Weekly, "Europe/Paris", "2026-03-23T00:00:00+01:00", 7*day-hour)},
		{"a day ends at its anchor's time", window(from(core.Daily, 1), "Europe/Paris", "2026-07-01T00:00:00+02:00", 150*minute)},
		{"a week ends on its anchor's weekday", window(from(core.Weekly, 1), "UTC", "2026-02-06T02:30:00Z", 6*day)},
		{"a month ends on its anchor's day", window(from(core.Monthly, 15), "UTC", "2026-03-15T02:30:00Z", 31*day)},
		{"a month that lacks the day ends on its last", window(from(core.Monthly, 31), "UTC", "2028-01-31T02:30:00Z", 29*day)},
		{"the month after it has the day again", window(from(core.Monthly, 31), "UTC", "2026-02-28T02:30:00Z", 31*day)},
		{"an anchor can lie in the future", window(from(core.Monthly, 15), "UTC", "2020-06-14T02:30:00Z", day)},
		{"a skipped time renews when the clocks jump", window(from(core.Daily, 1), "Europe/Paris", "2026-03-29T00:00:00+01:00", 2*hour)},
		{"a repeated time renews the first time", window(from(core.Daily, 1), "Europe/Paris", "2026-10-25T00:00:00+02:00", 150*minute)},
		{"a repeated time renews only once", window(from(core.Daily, 1), "Europe/Paris", "2026-10-25T02:00:00+01:00", day+30*minute)},
		{"a new anchor forgives nothing, and applies from the next window", func(b *bench) {
			b.passes(b.limiter(core.Monthly(1, nil).From(b.start.Add(10*day))), 1, 0)
			moved := b.limiter(core.Monthly(1, nil).From(b.start.Add(2 * day)))
			b.at(3 * day)
			b.refused(moved, 1, 7*day)
			b.at(10 * day)
			b.passes(moved, 1, 0)
			b.refused(moved, 1, 23*day)
		}},
		{"a week has a counter of its own", func(b *bench) {
			for _, quota := range []func(int64, *time.Location) core.Limit{core.Daily, core.Weekly, core.Monthly} {
				b.passes(b.limiter(quota(1, nil).Named("quota")), 1, 0)
			}
		}},
	}
}
