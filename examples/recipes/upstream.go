package recipes

import (
	"context"
	"io"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
)

// limitedTransport spends from a budget that all replicas share before each call.
type limitedTransport struct {
	limiter  *core.Limiter
	key      string // what the upstream counts by, such as the name of your account there
	estimate int64
	next     http.RoundTripper
}

func (t limitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ticket, err := t.limiter.WaitReserve(r.Context(), t.key, t.estimate)
	if err != nil {
		if r.Body != nil {
			r.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	res, err := t.next.RoundTrip(r)
	if err != nil {
		ticket.Release()
		return nil, err // the call may have arrived, so the estimate stays charged
	}
	ctx := context.WithoutCancel(r.Context()) // pause the others even if this caller has left
	if res.StatusCode == http.StatusTooManyRequests {
		err = t.limiter.Block(ctx, t.key, pause(res.Header.Get("Retry-After")))
	} else if used, bad := strconv.ParseInt(res.Header.Get("X-Tokens-Used"), 10, 64); bad == nil {
		err = ticket.Settle(ctx, max(used, 1)) // 0 would give the request back too
	}
	if err != nil {
		log.Print(err) // the response is still good
	}
	res.Body = releaseOnClose(res.Body, ticket) // the call is open until then
	return res, nil
}

// releaseOnClose holds a ticket's permit until the body is closed. If nobody closes it, as when a reverse proxy
// rejects an upgrade to the wrong protocol, the permit comes back within 15 s of its garbage collection.
func releaseOnClose(body io.ReadCloser, ticket *core.Ticket) io.ReadCloser {
	if w, ok := body.(io.Writer); ok {
		return upgradedBody{releasingBody{body, ticket}, w}
	}
	return releasingBody{body, ticket}
}

type releasingBody struct {
	io.ReadCloser
	ticket *core.Ticket
}

func (b releasingBody) Close() error {
	defer b.ticket.Release()
	return b.ReadCloser.Close()
}

// upgradedBody is the body of a 101, which is the connection itself. Callers write to it too.
type upgradedBody struct {
	releasingBody
	io.Writer
}

// CloseWrite lets a reverse proxy pass on that its client has nothing more to send.
func (b upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}

// pause reads Retry-After, which may be seconds with or without a fraction, a date, or missing.
func pause(retryAfter string) time.Duration {
	const shortest, longest = time.Second, 5 * time.Minute
	var d time.Duration
	if seconds, _ := strconv.ParseFloat(retryAfter, 64); seconds > 0 {
		d = time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	} else if date, err := http.ParseTime(retryAfter); err == nil {
		d = time.Until(date)
	}
	return min(max(d, shortest), longest)
}

func upstreamClient(store core.Store, next http.RoundTripper) *http.Client {
	const margin = 200 * time.Millisecond // how much longer one call may take than another to get there
	limiter := core.MustNew(core.Config{Name: "upstream", Store: store, Limits: []core.Limit{
		core.SlidingWindow(10, time.Second+margin).PerRequest(), // it allows 10 requests a second
		core.SlidingWindow(90_000, time.Minute+margin),          // and 90,000 tokens a minute
		core.InFlight(20), // and 20 calls at once
	}})
	return &http.Client{
		Transport: limitedTransport{limiter: limiter, key: "main", estimate: 1000, next: next},
		Timeout:   2 * time.Minute, // includes the wait, which can be a whole window
	}
}
