package reply

import (
	"iter"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/headers"
)

// writePerLimit gives each enforced limit X-RateLimit headers of its own.
func writePerLimit(to Header, a *core.Admission) {
	for u := range perLimit(a) {
		names := headers.Named(u.Name)
		ours := headers.Rank{Refused: !a.Allowed && u.Name == a.Name, Remaining: u.Remaining, Reset: seconds(u.ResetAfter)}
		if wins(ours, to, names[:]) {
			set(to, names[:], u.Limit, ours.Remaining, ours.Reset)
		}
	}
}

// perLimit yields each enforced limit as the client will find it when its request goes on.
func perLimit(a *core.Admission) iter.Seq[core.Usage] {
	return func(yield func(core.Usage) bool) {
		usage := a.Ticket.Usage()
		if usage == nil { // without a ticket, only the binding limit is known
			usage = []core.Usage{{Name: a.Name, Limit: a.Limit, Remaining: a.Remaining, ResetAfter: a.ResetAfter}}
		}
		for _, u := range usage {
			if u.BlockedFor > 0 { // the units are there, but the client cannot use them
				u.Remaining = 0
			}
			if u.ResetAfter = max(u.ResetAfter-a.Delay, u.BlockedFor); !u.Shadow && !yield(u) {
				return
			}
		}
	}
}
