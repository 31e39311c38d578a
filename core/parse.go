package core

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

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

// periodPart is one number and unit of a period such as "1h30m".
var periodPart = regexp.MustCompile(`([-+\d_.,]*) ?([^-+\d_., ]+) ?|.+`)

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
	n, err := parseAmount(m[2])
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
	n, err := parseAmount(amount)
	if err != nil {
		return Limit{}, err
	}
	if m := rateSyntax.FindStringSubmatch("1" + strings.ToLower(options)); m != nil {
		if _, err := parsePeriod(m[3]); err == nil {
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

func parseRate(algorithm string, n int64, period string) (Limit, error) {
	var kind Kind
	switch strings.NewReplacer(" ", "", "-", "", "_", "").Replace(algorithm) {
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
		return Limit{}, fmt.Errorf("%q is not token, leaky, fixed, sliding, calendar or inflight", algorithm)
	}
	per, err := parsePeriod(period)
	return newLimit(kind, n, per), err
}

func parseAmount(word string) (int64, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(word, "_", ""), 10, 64)
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%q is not from 1 to 10^12", word)
	case strings.ContainsAny(word, ".,' "):
		return 0, fmt.Errorf("%q is ambiguous, as it could be read two ways: write a whole number, as in 1000 or 1_000, "+
			"and a longer period in place of a fraction", word)
	}
	return 0, fmt.Errorf("%q is not a whole number", word)
}

func parsePeriod(period string) (time.Duration, error) {
	if period == "" {
		return 0, errors.New("it has no period")
	}
	total := new(big.Rat)
	for _, part := range periodPart.FindAllStringSubmatch(period, -1) {
		unit, err := parseUnit(part[2], period)
		if err != nil {
			return 0, err
		}
		count, err := parseCount(part[1])
		if err != nil {
			return 0, err
		}
		total.Add(total, count.Mul(count, big.NewRat(int64(unit), 1)))
	}
	if total.Cmp(big.NewRat(int64(maxPeriod), 1)) > 0 {
		return 0, fmt.Errorf("the period %q is over 366 days", period)
	}
	nanos := total.Num().Neg(total.Num()) // Div rounds down, so this rounds up
	return -time.Duration(nanos.Div(nanos, total.Denom()).Int64()), nil
}

// parseCount reads how many units a period has: none is 1, and 1.5 is fine.
func parseCount(word string) (*big.Rat, error) {
	if word == "" {
		return big.NewRat(1, 1), nil
	}
	whole, fraction, _ := strings.Cut(word, ".")
	if strings.Contains(word, ",") || len(fraction) == 3 && strings.Trim(whole, "0") != "" {
		return nil, fmt.Errorf("%q is ambiguous, as it could be read two ways: write a whole number, of a smaller unit if need be", word)
	}
	count, ok := new(big.Rat).SetString(strings.ReplaceAll(word, "_", ""))
	if !ok || count.Sign() < 0 {
		return nil, fmt.Errorf("%q is not a positive number", word)
	}
	return count, nil
}

func parseUnit(word, period string) (time.Duration, error) {
	switch word {
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return 24 * time.Hour, nil
	case "w", "wk", "week", "weeks":
		return 7 * 24 * time.Hour, nil
	case "mo", "month", "months":
		return 0, fmt.Errorf(`%q has no fixed length: write "calendar N/month"`, word)
	}
	return 0, fmt.Errorf("the period %q needs a unit of ms, s, m, h, d or w", period)
}
