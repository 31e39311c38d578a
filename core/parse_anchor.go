package core

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// spaceBeforeTime is what people and databases put in place of the T.
	spaceBeforeTime = regexp.MustCompile(` (\d)`)

	// dashAfterDate finds the likes of "2026-01-31-09:30", which may end in a time or in an offset.
	dashAfterDate = regexp.MustCompile(`^\d+-\d+-\d+-`)
)

// parseAnchor reads the value of from=: a date, perhaps a time of day, and perhaps an offset
// from UTC. Without an offset it is read in the zone of l, which must be a calendar limit.
func parseAnchor(l Limit, value string) (time.Time, error) {
	if dashAfterDate.MatchString(value) {
		return time.Time{}, fmt.Errorf("%q is ambiguous, as it could end in a time or in an offset: put a T before the time", "from="+value)
	}
	text := strings.ReplaceAll(spaceBeforeTime.ReplaceAllString(strings.ToUpper(value), "T$1"), " ", "")
	text = strings.NewReplacer("+0000UTC", "Z", "UTC", "Z", "GMT", "Z").Replace(text)
	for _, layout := range []string{"2006-1-2", "2006-1-2T15:04", "2006-1-2T15:04:05"} {
		if reading, err := time.Parse(layout, text); err == nil {
			return anchorShowing(l, reading), nil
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

// anchorShowing returns an instant at which the clocks of l's zone show a reading, which is given
// as a time in UTC. If they skip it, as some do with a midnight, no instant stands for it. Then
// the result is the same time on an earlier date, from which l renews alike.
func anchorShowing(l Limit, r time.Time) time.Time {
	for {
		anchor := time.Date(r.Year(), r.Month(), r.Day(), r.Hour(), r.Minute(), r.Second(), r.Nanosecond(), l.loc)
		switch {
		case anchor.Format(time.DateTime) == r.Format(time.DateTime):
			return anchor
		case l.kind == KindMonthly:
			r = r.AddDate(-4, 0, 0) // Four years back, there is a 29 February too.
		default:
			r = r.AddDate(0, 0, -7)
		}
	}
}

// continuesAnchor reports whether word is no option, and so belongs to "from=2026-01-31 09:30 UTC".
func continuesAnchor(word string) bool {
	word = strings.ToLower(word)
	return !strings.Contains(word, "=") && word != "shadow" && !strings.HasPrefix(word, "per")
}
