package core

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/syntax"
)

// String returns the limit as text, such as "token 100/1m burst=20", which
// [ParseLimit] reads back. A time zone that its name would not load, such as most
// from [time.FixedZone], is marked "(custom)", which ParseLimit rejects.
func (l Limit) String() string {
	var b strings.Builder
	switch {
	case l.inFlight:
		fmt.Fprintf(&b, "inflight %d", l.n)
	case l.kind.calendar():
		fmt.Fprintf(&b, "calendar %d/%s", l.n, l.period())
	default:
		fmt.Fprintf(&b, "%s %d/%s", l.kind, l.n, l.period())
	}
	if l.hasBurst {
		fmt.Fprintf(&b, " burst=%d", l.burst)
	}
	switch {
	case !l.kind.calendar():
	case syntax.CheckZone(l.loc) != nil: // so that it is not read back as another zone
		fmt.Fprintf(&b, " tz=%s(custom)", l.loc)
	case l.loc.String() != "UTC":
		fmt.Fprintf(&b, " tz=%s", l.loc)
	}
	if !l.from.IsZero() {
		fmt.Fprintf(&b, " from=%s", l.from.Format(time.RFC3339Nano))
	}
	if l.name != "" {
		fmt.Fprintf(&b, " name=%s", l.name)
	}
	if l.perRequest {
		b.WriteString(" per-request")
	}
	if l.perMember {
		b.WriteString(" per-member")
	}
	if l.hasBan {
		fmt.Fprintf(&b, " ban=%s", spell(l.ban))
	}
	if l.shadow {
		b.WriteString(" shadow")
	}
	return b.String()
}

// MarshalText is String, but an error for a limit that [ParseLimit] would reject.
func (l Limit) MarshalText() ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	if l.kind.calendar() {
		if err := syntax.CheckZone(l.loc); err != nil {
			return nil, fmt.Errorf("sluice: limit %q has no text form: %w", l, err)
		}
	}
	return []byte(l.String()), nil
}

// UnmarshalText is [ParseLimit], for flag.TextVar, JSON and YAML.
func (l *Limit) UnmarshalText(text []byte) error {
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

const maxText = 256

// ParseLimit reads a limit's text: an optional algorithm, a rate, and options. An [InFlight]
// limit has a number in place of the rate.
//
//	100/m                      a token bucket
//	token 100/1m burst=20
//	sliding 1000/1h name=api shadow
//	fixed 5/15m
//	leaky 10/s
//	calendar 5000/day tz=Europe/Paris
//	calendar 100/week
//	calendar 9000/month from=2026-01-31T09:30:00Z
//	60/m per-request
//	sliding 5/15m per-member ban=1h
//	inflight 5 per-member
//
// Letter case and spacing do not matter, except in a name or a zone, and
// "100 per minute", "10r/s", "5 / 15 min" and "10_000/day" work too. A number
// that could be read two ways, such as 1.000 or 1,000, is an error, as is text
// over 256 bytes and any limit that [New] would reject.
//
// The value of from= is a date, perhaps with a time of day. Unless it ends in Z or an
// offset from UTC, it is read in the limit's zone.
func ParseLimit(s string) (Limit, error) {
	if len(s) > maxText {
		return Limit{}, fmt.Errorf("sluice: a limit's text is at most %d bytes, but this has %d", maxText, len(s))
	}
	l, err := parseLimit(s)
	if err != nil {
		err = fmt.Errorf("sluice: limit %q: %w", s, err)
	} else {
		err = l.check()
	}
	if err != nil {
		return Limit{}, fmt.Errorf(`%w; a limit reads like "100/m", "token 100/1m burst=20", `+
			`"calendar 5000/day tz=Europe/Paris" or "inflight 5"`, err)
	}
	return l, nil
}

// rateSyntax cuts lower-case text into algorithm, amount, period and options.
// Each part is matched loosely, so that its own reader can name what is wrong.
var rateSyntax = regexp.MustCompile(`^([a-z _-]*?) ?([-+]?\d(?:[\d_.,' ]*\d)?[^/ ]*?)(?: ?(?:r|reqs?|requests?))?` +
	`(?: ?/ ?| ?per ?)((?:[-+]?[\d_.,]+ ?[a-zµμ]+ ?)*[-+]?[\d_.,]+ ?[a-zµμ]+|[^ ]*)(?: |$)`)

// inFlightSyntax finds the amount in lower-case text, before the word or after it.
var inFlightSyntax = regexp.MustCompile(`^(?:([-+]?\d[\d_.,' ]*?) ?(?:reqs? |requests? )?in[ _-]?flight\b|` +
	`in[ _-]?flight ?[=:]? ?([-+]?\d(?:[\d_.,' ]*\d)?[^/ ]*)?(?: (?:reqs?|requests?)\b)?)`)

func parseLimit(s string) (Limit, error) {
	// A byte order mark comes along with the first line of a file.
	text := strings.Join(strings.Fields(strings.TrimPrefix(s, "\uFEFF")), " ")
	text = strings.ReplaceAll(text, ", ", " ") // as in "5/m, per-member"
	lower := strings.Map(lowerASCII, text)
	if m := inFlightSyntax.FindStringSubmatch(lower); m != nil && len(lower) == len(text) {
		return parseInFlight(m[1]+m[2], text[len(m[0]):])
	}
	m := rateSyntax.FindStringSubmatch(lower)
	if m == nil || len(lower) != len(text) {
		return Limit{}, fmt.Errorf("%q has no rate: a whole number in digits, a slash and a period", text)
	}
	n, err := syntax.Amount(m[2])
	if err != nil {
		return Limit{}, err
	}
	l, err := parseRate(m[1], n, m[3])
	if err != nil {
		return Limit{}, err
	}
	return parseOptions(l, text[len(m[0]):])
}

func parseInFlight(amount, options string) (Limit, error) {
	if amount == "" {
		return Limit{}, errors.New("it needs a whole number in digits")
	}
	n, err := syntax.Amount(amount)
	if err != nil {
		return Limit{}, err
	}
	if m := rateSyntax.FindStringSubmatch("1" + strings.ToLower(options)); m != nil {
		if _, err := syntax.Period(m[3]); err == nil {
			return Limit{}, errors.New("requests in flight have no period")
		}
	}
	return parseOptions(InFlight(n), options)
}

// lowerASCII keeps every character's length, so that offsets hold in the original.
func lowerASCII(c rune) rune {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

func parseRate(name string, n int64, period string) (Limit, error) {
	var kind Kind
	switch strings.NewReplacer(" ", "", "-", "", "_", "").Replace(name) {
	case "", "token", "tokenbucket":
		kind = KindToken
	case "leaky", "leakybucket":
		kind = KindLeaky
	case "fixed", "fixedwindow":
		kind = KindFixed
	case "sliding", "slidingwindow":
		kind = KindSliding
	case "calendar":
		switch strings.TrimSpace(strings.TrimPrefix(period, "1")) {
		case "d", "day", "days":
			return Daily(n, nil), nil
		case "w", "wk", "week", "weeks":
			return Weekly(n, nil), nil
		case "mo", "month", "months":
			return Monthly(n, nil), nil
		}
		return Limit{}, fmt.Errorf("a calendar limit is per day, week or month, not per %q", period)
	default:
		return Limit{}, fmt.Errorf("%q is not token, leaky, fixed, sliding, calendar or inflight", name)
	}
	per, err := syntax.Period(period)
	return newLimit(kind, n, per), err
}

// parseOptions reads the part of a limit's text that follows its rate.
func parseOptions(l Limit, options string) (Limit, error) {
	var seen []string
	var anchor string // It is read last, since the zone may come after it.
	for _, option := range syntax.SplitOptions(options) {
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
			l.burst, err = syntax.Amount(value)
		case name == "ban":
			var ban time.Duration
			if ban, err = syntax.Period(strings.ToLower(value)); err != nil {
				err = fmt.Errorf("%q is not a ban of 1 ms to 366 days, such as ban=90s or ban=1h30m", option)
			}
			l = l.WithBan(ban)
		case (name == "tz" || name == "from") && !l.kind.calendar():
			err = fmt.Errorf("%q needs a calendar limit", option)
		case name == "from" && value != "":
			anchor = value
		case name == "tz" && strings.EqualFold(value, "UTC"):
		case name == "tz":
			l.loc, err = syntax.Zone(value)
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
	from, err := syntax.Anchor(algorithm.Kind(l.kind), l.loc, anchor)
	return l.From(from), err
}
