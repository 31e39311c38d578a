package core

import (
	"fmt"
	"strconv"
	"strings"
	"time"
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
	case checkZone(l.loc) != nil: // so that it is not read back as another zone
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

// spell writes d in the largest unit that divides it.
func spell(d time.Duration) string {
	in := func(unit time.Duration, symbol string) string { return strconv.FormatInt(int64(d/unit), 10) + symbol }
	switch {
	case d == 0 || d%time.Microsecond != 0: // only in errors
		return d.String()
	case d%time.Hour == 0:
		return in(time.Hour, "h")
	case d%time.Minute == 0:
		return in(time.Minute, "m")
	case d%time.Second == 0:
		return in(time.Second, "s")
	case d%time.Millisecond == 0:
		return in(time.Millisecond, "ms")
	}
	return in(time.Microsecond, "us")
}

// MarshalText is String, but an error for a limit that [ParseLimit] would reject.
func (l Limit) MarshalText() ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	if l.kind.calendar() {
		if err := checkZone(l.loc); err != nil {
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

func loadZone(name string) (*time.Location, error) {
	loc, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("%q is not a known time zone (letter case matters, and a system without zones needs time/tzdata)", name)
	}
	return loc, nil
}

// checkZone returns an error unless loc's name loads a zone with the same
// midnights. A name proves nothing: FixedZone("CET", 3600) has no summer time,
// but the zone that "CET" loads does.
func checkZone(loc *time.Location) error {
	named, err := loadZone(loc.String())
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

// MarshalText is String, but an error for an unknown mode.
func (m FailureMode) MarshalText() ([]byte, error) {
	if m < FailLocal || m > FailClosed {
		return nil, fmt.Errorf("sluice: %v is not a failure mode", m)
	}
	return []byte(m.String()), nil
}

// UnmarshalText reads "local", "open" or "closed", in any letter case.
func (m *FailureMode) UnmarshalText(text []byte) error {
	for mode := FailLocal; mode <= FailClosed; mode++ {
		if strings.EqualFold(strings.TrimSpace(string(text)), mode.String()) {
			*m = mode
			return nil
		}
	}
	return fmt.Errorf(`sluice: %.80q is not a failure mode: write "local", "open" or "closed"`, text)
}
