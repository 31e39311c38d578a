package reply

import (
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/headers"
)

// Headers chooses which rate-limit headers replies carry. Combine styles with
// |. The zero value is [XRateLimit]. A refusal has Retry-After in every style.
type Headers uint

const (
	// XRateLimit sends X-RateLimit-Limit, -Remaining and -Reset, the last in
	// Unix seconds.
	XRateLimit Headers = 1 << iota
	// XRateLimitDelta is XRateLimit with -Reset in seconds from now.
	XRateLimitDelta
	// IETF sends RateLimit-Policy and RateLimit, and follows the IETF's draft
	// for them as it changes.
	IETF
	// NoHeaders sends none of these. It cannot be combined with another style.
	NoHeaders
	// PerLimit sends X-RateLimit-Limit-NAME, -Remaining-NAME and -Reset-NAME for each
	// enforced limit, the last in seconds from now.
	PerLimit
	// Late makes middleware write the headers as the reply goes out, and not before the
	// handler. It is for gateways, whose upstream may send such headers too, and for
	// caches inside the limiter. Alone, it means XRateLimit|Late.
	Late
)

const retryAfterHeader = "Retry-After"

// Write tells the client of a, which l decided, once any Delay is over. It
// adds only Retry-After for a decision without a binding limit. [PerLimit] reads
// the limits from a's ticket.
//
// Where an earlier limiter has written to the same header, the X-RateLimit
// headers end up those of the one that refused, else of the one with the fewest
// units left, and IETF items add up.
func (h Headers) Write(to Header, l *core.Limiter, a *core.Admission) {
	switch {
	case a.Name != "" && h.hasXRateLimit():
		h.writeXRateLimit(to, a)
	case !a.Allowed:
		refuseWithoutXRateLimit(to, a)
	}
	if h&IETF != 0 && a.Name != "" {
		writeIETF(to, l, a)
	}
	if h&PerLimit != 0 && a.Name != "" {
		writePerLimit(to, a)
	}
}

func (h Headers) hasXRateLimit() bool { return h&^Late == 0 || h&(XRateLimit|XRateLimitDelta) != 0 }

// reset returns the value of X-RateLimit-Reset.
func (h Headers) reset(a *core.Admission) int64 {
	if h&XRateLimitDelta != 0 {
		return resetIn(&a.Decision)
	}
	return (a.At.UnixMicro() + a.ResetAfter.Microseconds() + 999_999) / 1_000_000
}

func (h Headers) writeXRateLimit(to Header, a *core.Admission) {
	names := []string{headers.Limit, headers.Remaining, headers.Reset, retryAfterHeader}
	ours := headers.Rank{Refused: !a.Allowed, Remaining: a.Remaining, Reset: h.reset(a)}
	switch {
	case ours.Refused:
		set(to, names, a.Limit, ours.Remaining, ours.Reset, retryAfter(&a.Decision))
	case wins(ours, to, names):
		set(to, names[:3], a.Limit, ours.Remaining, ours.Reset)
	}
}

// wins reports whether our set takes the place of what an earlier limiter has written under those names.
func wins(ours headers.Rank, h Header, names []string) bool {
	remaining := headers.Get(h, names[1])
	return remaining == "" || !headers.RankOf(remaining, headers.Get(h, names[2])).Beats(ours)
}

func refuseWithoutXRateLimit(to Header, a *core.Admission) {
	// An earlier limiter's would promise units that the client cannot use.
	if headers.Get(to, headers.Remaining) != "" {
		headers.Plain().Del(to)
	}
	if a.Name != "" || a.Blocked {
		set(to, []string{retryAfterHeader}, retryAfter(&a.Decision))
	}
}

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func retryAfter(d *core.Decision) int64 { return max(seconds(d.RetryAfter), 1) }

// resetIn counts from when the request goes on, not from the decision.
func resetIn(d *core.Decision) int64 { return seconds(max(d.ResetAfter-d.Delay, 0)) }
