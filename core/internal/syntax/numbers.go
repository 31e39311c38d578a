// Package syntax reads the words of a limit's text as people type them: numbers, periods,
// options, dates and zones. A word that could be read two ways is an error that says so.
package syntax

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Amount reads a whole number such as 1000 or 1_000.
func Amount(word string) (int64, error) {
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

// periodPart is one number and unit of a period such as "1h30m".
var periodPart = regexp.MustCompile(`([-+\d_.,]*) ?([^-+\d_., ]+) ?|.+`)

// Period reads a span in lower case, such as "m", "15 min" or "1h30m".
func Period(period string) (time.Duration, error) {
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
	if total.Cmp(big.NewRat(int64(algorithm.MaxPeriod), 1)) > 0 {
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
