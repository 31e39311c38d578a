// Package nethttp limits requests to net/http handlers, and so to routers that
// take func(http.Handler) http.Handler, such as chi and gorilla/mux:
//
//	limit := nethttp.New(core.TokenBucket(100, time.Minute))
//	http.ListenAndServe("localhost:8080", limit(mux))
//
// That gives each client address 100 requests a minute. A request over the
// limit gets 429 with Retry-After, and never reaches the handler. Use
// [NewWithConfig] to count by something else, and [NewCheck] for keys and costs
// that sit in the body.
//
// A [core.Gate], which protects an overloaded server, is mounted in the same way, after the limits.
package nethttp

import (
	"cmp"
	"context"
	"net/http"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// New returns middleware that limits each client address. It panics on an
// invalid policy. Behind a proxy, use [NewWithConfig] and [keyfuncs.ClientIP].
func New(policy core.Policy) func(http.Handler) http.Handler {
	return NewWithConfig(policy, Config{})
}

// NewWithConfig is [New] with options. It panics on an invalid policy or config.
// All the handlers that the result wraps share one budget.
func NewWithConfig(policy core.Policy, cfg Config) func(http.Handler) http.Handler {
	e := adapter.New(policy, cfg.engine())
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := exchange(w, r)
			switch pass, refusal := e.Admit(r, &x); {
			case refusal != nil:
				cfg.refuse(w, r, refusal)
			case pass == nil:
				next.ServeHTTP(w, r)
			default:
				serve(pass, next, w, r)
			}
		})
	}
}

func serve(pass *adapter.Pass, next http.Handler, w http.ResponseWriter, r *http.Request) {
	w, _ = pass.Watch(w)
	pass.Run(func() int {
		if pass.Ticket() != nil || pass.Refundable() {
			serveInContext(&passContext{r.Context(), pass}, next, w, r)
		} else {
			next.ServeHTTP(w, r)
		}
		return cmp.Or(pass.Sent(), http.StatusOK)
	})
}

// NewCheck returns the middleware's step as a function for a handler to call,
// with a key or a cost that it read from the body. An empty key means
// Config.Key. The check sets the headers and waits out any delay; if ok is
// false it has written the refusal, and the handler must return. The ticket is
// nil for a skipped request. NewCheck panics on a gate, Cost, Count or [reply.Late].
//
// Under a [core.InFlight] limit, the handler must release the ticket.
func NewCheck(policy core.Policy, cfg Config) func(w http.ResponseWriter, r *http.Request, key string, cost int64) (t *core.Ticket, ok bool) {
	check := adapter.NewCheck(policy, cfg.engine())
	return func(w http.ResponseWriter, r *http.Request, key string, cost int64) (*core.Ticket, bool) {
		x := exchange(w, r)
		ticket, refusal := check(r, &x, key, cost)
		if refusal != nil {
			cfg.refuse(w, r, refusal)
		}
		return ticket, refusal == nil
	}
}

type ticketKey struct{}

// passContext carries what a request needs of its pass further in.
type passContext struct {
	context.Context
	pass *adapter.Pass
}

func (c *passContext) Value(key any) any {
	switch {
	case key == ticketKey{} && c.pass.Ticket() != nil:
		return c.pass.Ticket()
	case key == adapter.PassKey && c.pass.Refundable():
		return c.pass
	}
	return c.Context.Value(key)
}

// Ticket returns the ticket of the innermost middleware with KeepTicket that
// admitted the request, or nil.
func Ticket(r *http.Request) *core.Ticket {
	ticket, _ := r.Context().Value(ticketKey{}).(*core.Ticket)
	return ticket
}

func exchange(w http.ResponseWriter, r *http.Request) adapter.Exchange {
	return adapter.Exchange{Context: r.Context(), Request: Request(r), Header: w.Header(), Writer: w}
}

func (cfg *Config) refuse(w http.ResponseWriter, r *http.Request, refusal *reply.Refusal) {
	if cfg.OnRefused == nil {
		refusal.Write(w)
		return
	}
	_ = adapter.WithStatus(w, refusal.Status, func(w http.ResponseWriter) error {
		cfg.OnRefused(w, r, *refusal)
		return nil
	})
}
