package reply

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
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

const (
	limitHeader      = "X-Ratelimit-Limit"
	remainingHeader  = "X-Ratelimit-Remaining"
	resetHeader      = "X-Ratelimit-Reset"
	retryAfterHeader = "Retry-After"
)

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
	names := []string{limitHeader, remainingHeader, resetHeader, retryAfterHeader}
	if a.Allowed {
		putIfTighter(to, names[:3], a.Limit, a.Remaining, h.reset(a))
	} else {
		set(to, names, a.Limit, a.Remaining, h.reset(a), retryAfter(&a.Decision))
	}
}

// putIfTighter writes a set of headers, unless an earlier limiter's should stay.
func putIfTighter(to Header, names []string, limit, remaining, reset int64) {
	if !holdsTighter(to, names, remaining, reset) {
		set(to, names, limit, remaining, reset)
	}
}

func refuseWithoutXRateLimit(to Header, a *core.Admission) {
	// An earlier limiter's would promise units that the client cannot use.
	if get(to, remainingHeader) != "" {
		to.Del(limitHeader)
		to.Del(remainingHeader)
		to.Del(resetHeader)
	}
	if a.Name != "" || a.Blocked {
		set(to, []string{retryAfterHeader}, retryAfter(&a.Decision))
	}
}

// holdsTighter reports whether an earlier limiter's headers should stay. names
// are those for its limit, its remaining units and its reset.
func holdsTighter(h Header, names []string, remaining, reset int64) bool {
	text := get(h, names[1])
	if text == "" {
		return false
	}
	held, err := strconv.ParseInt(text, 10, 64)
	if err != nil || held != remaining {
		return err == nil && held < remaining
	}
	heldReset, _ := strconv.ParseInt(get(h, names[2]), 10, 64)
	return heldReset > reset
}

func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func retryAfter(d *core.Decision) int64 { return max(seconds(d.RetryAfter), 1) }

// resetIn counts from when the request goes on, not from the decision.
func resetIn(d *core.Decision) int64 { return seconds(max(d.ResetAfter-d.Delay, 0)) }
