package reply

import (
	"net/textproto"

	"github.com/sluice/sluice/core"
)

// writePerLimit gives each enforced limit X-RateLimit headers of its own.
func writePerLimit(to Header, a *core.Admission) {
	usage := a.Ticket.Usage()
	if usage == nil { // without a ticket, only the binding limit is known
		usage = []core.Usage{{Name: a.Name, Limit: a.Limit, Remaining: a.Remaining, ResetAfter: a.ResetAfter}}
	}
	for _, u := range usage {
		if u.Shadow {
			continue
		}
		if u.BlockedFor > 0 { // the units are there, but the client cannot use them
			u.Remaining, u.ResetAfter = 0, max(u.ResetAfter, u.BlockedFor)
		}
		suffix := "-" + textproto.CanonicalMIMEHeaderKey(u.Name)
		names := []string{limitHeader + suffix, remainingHeader + suffix, resetHeader + suffix}
		reset := seconds(max(u.ResetAfter-a.Delay, 0))
		refused := !a.Allowed && u.Name == a.Name
		if refused || !holdsTighter(to, names, u.Remaining, reset) {
			set(to, names, u.Limit, u.Remaining, reset)
		}
	}
}
