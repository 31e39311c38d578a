// Package echolimit limits requests to Echo v5 handlers:
//
//	e.Use(echolimit.New(core.TokenBucket(100, time.Minute)))
//
// That gives each client address 100 requests a minute. A request over the
// limit gets 429 with Retry-After, and never reaches the handler. Use
// [NewWithConfig] to count by something else, and [NewCheck] for keys and costs
// that sit in the body.
//
// A [core.Gate], which protects an overloaded server, is mounted in the same way, after the limits.
//
// The default refusal is written directly. To send it through Echo's error
// handler instead, return an error from Config.OnRefused.
//
// Outer middleware that wraps the response writer must give it an Unwrap method. Otherwise Config.Count
// sees the status that a returned error carries, and not what the error handler makes of it.
package echolimit

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// New returns middleware that limits each client address. It panics on an
// invalid policy. Behind a proxy, it follows Echo's IPExtractor.
func New(policy core.Policy) echo.MiddlewareFunc { return NewWithConfig(policy, Config{}) }

// NewWithConfig is [New] with options. It panics on an invalid policy or config.
func NewWithConfig(policy core.Policy, cfg Config) echo.MiddlewareFunc {
	e := adapter.New(policy, cfg.engine())
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			x := cfg.exchange(c)
			pass, refusal := e.Admit(c, &x)
			switch {
			case refusal != nil:
				return cfg.refuse(c, refusal)
			case pass == nil:
				return next(c)
			}
			return serve(c, pass, next)
		}
	}
}

func serve(c *echo.Context, pass *adapter.Pass, next echo.HandlerFunc) (err error) {
	if ticket := pass.Ticket(); ticket != nil {
		c.Set(ticketKey, ticket)
	}
	if pass.Refundable() {
		c.Set(adapter.PassKey, pass)
	}
	original := c.Response()
	res, _ := echo.UnwrapResponse(original) // nil behind a wrapper without Unwrap
	if original == http.ResponseWriter(res) {
		// Beneath Echo's Response, the pass sees the status that really goes out.
		res.ResponseWriter, _ = pass.Watch(res.ResponseWriter)
	} else if w, watching := pass.Watch(original); watching {
		// Outer middleware may hold the reply back, so the pass must see it first.
		c.SetResponse(w)
		defer restore(c, w, original)
	}
	pass.Run(func() int {
		switch err = next(c); {
		case res != nil && res.Committed && pass.Sent() <= http.StatusOK:
			// The pass takes a body without a status for 200, but Echo sends res.Status. Any
			// other status is truer than res.Status, which is not set yet under AutoHandleHEAD.
			return res.Status
		case err == nil || pass.Sent() != 0:
			return cmp.Or(pass.Sent(), http.StatusOK)
		}
		return countError(pass, original, err)
	})
	return err
}

// restore takes a wrapper away again, unless inner middleware has left its own around it.
func restore(c *echo.Context, wrapper, original http.ResponseWriter) {
	if c.Response() == wrapper {
		c.SetResponse(original)
	}
}

// NewCheck returns the middleware's step as a function for a handler to call,
// with a key or a cost that it read from the body. An empty key means
// Config.Key. The check sets the headers and waits out any delay; if ok is
// false it has written the refusal, and the handler must return err. The ticket is
// nil for a skipped request. NewCheck panics on a gate, Cost, Count or [reply.Late].
//
// Under a [core.InFlight] limit, the handler must release the ticket.
func NewCheck(policy core.Policy, cfg Config) func(c *echo.Context, key string, cost int64) (t *core.Ticket, ok bool, err error) {
	check := adapter.NewCheck(policy, cfg.engine())
	return func(c *echo.Context, key string, cost int64) (*core.Ticket, bool, error) {
		x := cfg.exchange(c)
		ticket, refusal := check(c, &x, key, cost)
		if refusal != nil {
			return ticket, false, cfg.refuse(c, refusal)
		}
		return ticket, true, nil
	}
}

const ticketKey = "sluice/echolimit.Ticket"

// Ticket returns the ticket of the innermost middleware with KeepTicket that
// admitted the request, or nil.
func Ticket(c *echo.Context) *core.Ticket {
	ticket, _ := c.Get(ticketKey).(*core.Ticket)
	return ticket
}

func (cfg *Config) exchange(c *echo.Context) adapter.Exchange {
	r, res := c.Request(), c.Response()
	x := adapter.Exchange{Context: r.Context(), Request: adapter.HTTPRequest{R: r}, Header: res.Header(), Writer: res}
	if cfg.Key != nil || cfg.Member != nil || extractorOf(c) != nil { // the full view costs an allocation that the peer's key does not need
		x.Request = Request(c)
	}
	return x
}

func (cfg *Config) refuse(c *echo.Context, refusal *reply.Refusal) error {
	res := c.Response()
	if cfg.OnRefused == nil {
		refusal.Write(res)
		return nil
	}
	return adapter.WithStatus(res, refusal.Status, func(w http.ResponseWriter) error {
		c.SetResponse(w)
		defer restore(c, w, res)
		return cfg.OnRefused(c, *refusal)
	})
}
