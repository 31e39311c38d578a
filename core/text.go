package core

import (
	"fmt"
	"strings"
	"time"
)

// String returns the limit as text, such as "token 100/1m burst=20", which
// [ParseLimit] reads back.
func (l Limit) String() string {
	var b strings.Builder
	algorithm := l.kind.String()
	if l.kind.calendar() {
		algorithm = "calendar"
	}
	fmt.Fprintf(&b, "%s %d/%s", algorithm, l.n, l.period())
	if l.hasBurst {
		fmt.Fprintf(&b, " burst=%d", l.burst)
	}
	if l.kind.calendar() && l.loc.String() != "UTC" {
		fmt.Fprintf(&b, " tz=%s", l.loc)
	}
	if l.name != "" {
		fmt.Fprintf(&b, " name=%s", l.name)
	}
	if l.perRequest {
		b.WriteString(" per-request")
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
		if _, err := loadZone(l.loc.String()); err != nil {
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
