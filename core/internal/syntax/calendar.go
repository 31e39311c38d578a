package syntax

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

var (
	// spaceBeforeTime is what people and databases put in place of the T.
	spaceBeforeTime = regexp.MustCompile(` (\d)`)

	// dashAfterDate finds the likes of "2026-01-31-09:30", which may end in a time or in an offset.
	dashAfterDate = regexp.MustCompile(`^\d+-\d+-\d+-`)
)

// Anchor reads the value of from=: a date, perhaps a time of day, and perhaps an offset
// from UTC. Without an offset it is read in the zone of the calendar limit.
func Anchor(kind algorithm.Kind, zone *time.Location, value string) (time.Time, error) {
	if dashAfterDate.MatchString(value) {
		return time.Time{}, fmt.Errorf("%q is ambiguous, as it could end in a time or in an offset: put a T before the time", "from="+value)
	}
	text := strings.ReplaceAll(spaceBeforeTime.ReplaceAllString(strings.ToUpper(value), "T$1"), " ", "")
	text = strings.NewReplacer("+0000UTC", "Z", "UTC", "Z", "GMT", "Z").Replace(text)
	for _, layout := range []string{"2006-1-2", "2006-1-2T15:04", "2006-1-2T15:04:05"} {
		if reading, err := time.Parse(layout, text); err == nil {
			return anchorShowing(kind, zone, reading), nil
		}
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if anchor, err := time.Parse(layout+offset, text); err == nil {
				return anchor, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a day of the calendar with the year first, such as from=2026-01-31, "+
		"from=2026-01-31T09:30 or from=2026-01-31T09:30:00+01:00", "from="+value)
}

// anchorShowing returns an instant at which the clocks of a zone show a reading, which is given
// as a time in UTC. If they skip it, as some do with a midnight, no instant stands for it. Then
// the result is the same time on an earlier date, from which the limit renews alike.
func anchorShowing(kind algorithm.Kind, zone *time.Location, r time.Time) time.Time {
	for {
		anchor := time.Date(r.Year(), r.Month(), r.Day(), r.Hour(), r.Minute(), r.Second(), r.Nanosecond(), zone)
		switch {
		case anchor.Format(time.DateTime) == r.Format(time.DateTime):
			return anchor
		case kind == algorithm.Monthly:
			r = r.AddDate(-4, 0, 0) // Four years back, there is a 29 February too.
		default:
			r = r.AddDate(0, 0, -7)
		}
	}
}

// Zone loads a time zone by its name.
func Zone(name string) (*time.Location, error) {
	loc, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("%q is not a known time zone (letter case matters, and a system without zones needs time/tzdata)", name)
	}
	return loc, nil
}

// CheckZone returns an error unless loc's name loads a zone with the same
// midnights. A name proves nothing: FixedZone("CET", 3600) has no summer time,
// but the zone that "CET" loads does.
func CheckZone(loc *time.Location) error {
	named, err := Zone(loc.String())
	if err != nil || named == loc {
		return err
	}
	for t := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC); t.Year() < 2050; t = t.AddDate(0, 0, 14) {
		_, ours := t.In(loc).Zone()
		if _, theirs := t.In(named).Zone(); ours != theirs {
			return fmt.Errorf("its time zone is not the one that %q names: get it from time.LoadLocation", loc)
		}
	}
	return nil
}
