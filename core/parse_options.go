package core

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// parseOptions reads the part of a limit's text that follows its rate.
func parseOptions(l Limit, options string) (Limit, error) {
	var seen []string
	var anchor string // It is read last, since the zone may come after it.
	for _, option := range splitOptions(options) {
		name, value, valued := strings.Cut(option, "=")
		name = strings.NewReplacer(" ", "", "-", "", "_", "").Replace(strings.ToLower(name))
		if slices.Contains(seen, name) {
			return l, fmt.Errorf("%q is given twice", strings.ToLower(strings.TrimSuffix(option, "="+value)))
		}
		seen = append(seen, name)

		var err error
		switch {
		case name == "shadow" && !valued:
			l.shadow = true
		case name == "perrequest" && !valued:
			l.perRequest = true
		case name == "permember" && !valued:
			l.perMember = true
		case name == "name" && value != "":
			l.name = value
		case name == "burst" && value != "":
			l.hasBurst = true
			l.burst, err = parseAmount(value)
		case name == "ban":
			var ban time.Duration
			if ban, err = parsePeriod(strings.ToLower(value)); err != nil {
				err = fmt.Errorf("%q is not a ban of 1 ms to 366 days, such as ban=90s or ban=1h30m", option)
			}
			l = l.WithBan(ban)
		case (name == "tz" || name == "from") && !l.kind.calendar():
			err = fmt.Errorf("%q needs a calendar limit", option)
		case name == "from" && value != "":
			anchor = value
		case name == "tz" && strings.EqualFold(value, "UTC"):
		case name == "tz":
			l.loc, err = loadZone(value)
		default:
			err = fmt.Errorf("%q is not burst=N, name=NAME, tz=ZONE, from=DATE, ban=TIME, shadow, per-request or per-member", option)
		}
		if err != nil {
			return l, err
		}
	}
	if anchor == "" {
		return l, nil
	}
	from, err := parseAnchor(l, anchor)
	return l.From(from), err
}

// splitOptions cuts text at its spaces, except those in "burst = 5", "per member",
// "ban=1 hour 30 min" and "from=2026-01-31 09:30".
func splitOptions(text string) (options []string) {
	last := ""
	for word := range strings.FieldsSeq(strings.NewReplacer(" = ", "=", " =", "=", "= ", "=").Replace(text)) {
		switch {
		case last == "per",
			strings.HasPrefix(last, "ban=") && (isDigit(last[len(last)-1]) || continuesPeriod(word)),
			strings.HasPrefix(last, "from=") && continuesAnchor(word):
			options[len(options)-1] += " " + word
		default:
			options = append(options, word)
		}
		last = strings.ToLower(options[len(options)-1])
	}
	return options
}

func continuesPeriod(word string) bool {
	_, notUnit := parseUnit(strings.ToLower(word), word)
	return notUnit == nil || isDigit(word[0])
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
