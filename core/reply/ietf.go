package reply

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/headers"
)

// writeIETF adds the limiter's items to the two Structured Field lists of
// draft-ietf-httpapi-ratelimit-headers. Valid names need no escaping there.
func writeIETF(to Header, l *core.Limiter, a *core.Admission) {
	policies, states := headers.Items(to, headers.Policy), headers.Items(to, headers.RateLimit)
	for _, r := range l.Rules() {
		if r.Shadow {
			continue
		}
		name := unusedName(slices.Concat(policies, states), l.Name()+"."+r.Name)
		policies = append(policies, fmt.Sprintf("%s;q=%d%s", name, r.N, policySpan(r)))
		if r.Name != a.Name {
			continue
		}
		// With nothing left, a client waits for w, so that is when it can go on.
		window := resetIn(&a.Decision)
		if !a.Allowed {
			window = retryAfter(&a.Decision)
		} else if a.NextAfter > 0 {
			window = seconds(max(a.NextAfter-a.Delay, 0))
		}
		// a and w are draft 12's names for what older clients read as r and t.
		states = append(states, fmt.Sprintf("%s;a=%d;w=%d;r=%[2]d;t=%[3]d", name, a.Remaining, window))
	}
	headers.SetItems(to, headers.RateLimit, states)
	headers.SetItems(to, headers.Policy, policies)
}

// policySpan says what the quota is counted over. The w parameter must be whole seconds;
// rounding up understates a rate, so a client that keeps to it is not refused.
func policySpan(r core.Rule) string {
	switch {
	case r.InFlight:
		return `;qu="concurrent-requests"`
	case r.Kind == core.KindMonthly: // months differ, and a policy should not
		return ""
	case r.Kind == core.KindDaily:
		return ";w=86400"
	case r.Kind == core.KindWeekly:
		return ";w=604800"
	}
	return fmt.Sprintf(";w=%d", seconds(r.Period))
}

// unusedName quotes name, with a suffix if one of the items has it already.
func unusedName(items []string, name string) string {
	unused := name
	for n := 2; headers.HasName(items, unused); n++ {
		unused = fmt.Sprintf("%s-%d", name, n)
	}
	return `"` + unused + `"`
}
