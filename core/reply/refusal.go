package reply

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
)

// ContentType is the media type of [Refusal.Body].
const ContentType = "application/problem+json"

const (
	usedUp      = "The rate limit is used up."
	notAdmitted = "The request could not be admitted. Try again later."
)

// Refusal is why a request does not reach its handler.
//
//	Status  Err                  Cause
//	429     nil                  over a limit, or blocked; the Decision says which, and when to retry
//	429     core.ErrCostTooHigh  no wait would admit the cost
//	400     not nil              a negative cost
//	503     core.ErrUnavailable  the store failed under core.FailClosed, or in any mode with core.ErrBacklog
//	503     core.ErrOverloaded   a gate shed the request; RetryAfter is 1 to 3 s, at random
//	503     the context's        the request's context ended before its turn
//
// Compare Err with errors.Is. Its text is for logs, not for the client.
type Refusal struct {
	core.Decision
	Status int
	Err    error

	// InFlight says that the request found no permit under a [core.InFlight] limit, so that RetryAfter is only advice.
	InFlight bool

	// Calendar is the kind of the limit that had no room, if that is a daily, weekly or monthly quota. Otherwise it is 0,
	// as it is in an outage if only this replica's part of the quota is used up.
	Calendar core.Kind
}

// Body is the default body: problem details (RFC 9457) with type, title,
// status and detail.
func (r Refusal) Body() string {
	const tooMany = `{"type":"about:blank","title":"Too Many Requests","status":429,"detail":"`
	var detail string
	switch {
	case r.Err == nil && r.Blocked:
		detail = "The client is blocked for now."
	case r.Err == nil && r.Degraded && r.RetryAfter <= time.Second:
		// Only a longer wait is the store's own. This replica's part is used up, but the whole limit may have room.
		detail = notAdmitted
	case r.InFlight:
		detail = "The client has too many requests in flight."
	case r.Err == nil && r.Calendar != 0:
		detail = "The " + r.Calendar.String() + " quota is used up."
	case r.Err == nil && r.Status == http.StatusTooManyRequests: // the one that floods get
		return tooMany + usedUp + "\"}\n"
	case r.Err == nil:
		detail = usedUp
	case errors.Is(r.Err, core.ErrCostTooHigh):
		detail = "The request costs more than the rate limit ever allows."
	case errors.Is(r.Err, core.ErrOverloaded):
		detail = "The server is overloaded. Try again later."
	case r.Status == http.StatusBadRequest:
		detail = "The request's cost is not valid."
	default:
		detail = notAdmitted
	}
	return `{"type":"about:blank","title":"` + http.StatusText(r.Status) +
		`","status":` + strconv.Itoa(r.Status) + `,"detail":"` + detail + "\"}\n"
}

// Write sends the default reply: the status and [Refusal.Body]. An OnRefused
// can call it for the cases that it does not handle itself.
func (r Refusal) Write(w http.ResponseWriter) {
	w.Header()["Content-Type"] = []string{ContentType}
	w.WriteHeader(r.Status)
	_, _ = io.WriteString(w, r.Body()) // a client that left needs no reply
}
