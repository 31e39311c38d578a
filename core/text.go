package core

import (
	"fmt"
	"strings"
)

// String returns the limit as text, such as "token 100/1m burst=20".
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
