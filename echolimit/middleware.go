// Package echolimit limits requests to Echo v4 handlers:
//
//	e.Use(echolimit.New(core.TokenBucket(100, time.Minute)))
//
// That gives each client address 100 requests a minute. A request over the
// limit gets 429 with Retry-After, and never reaches the handler. Use
// [NewWithConfig] to count by something else, and [NewCheck] for keys and costs
// that sit in the body.
//
// The default refusal is written directly. To send it through Echo's error
// handler instead, return an error from Config.OnRefused.
package echolimit

import (
	"context"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/status"
	"github.com/sluice/sluice/internal/view"
)

// New returns middleware that limits each client address. It panics on an
// invalid policy. Behind a proxy, use [NewWithConfig] and [keyfuncs.ClientIP].
func New(policy core.Policy) echo.MiddlewareFunc { return NewWithConfig(policy, Config{}) }

// NewWithConfig is [New] with options. It panics on an invalid policy or config.
func NewWithConfig(policy core.Policy, cfg Config) echo.MiddlewareFunc {
	e := engine.New(policy, cfg.engine())
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			x := cfg.exchange(c)
			ticket, refusal := e.Admit(c, &x)
			if refusal != nil {
				return cfg.refuse(c, refusal)
			}
			if ticket != nil && cfg.KeepTicket {
				c.Set(ticketKey, ticket)
			}
			if ticket == nil || cfg.Count == nil {
				return next(c)
			}
			return counted(x.Context, e, ticket, c, next)
		}
	}
}

// counted runs next, and applies Count to the status that the client gets.
func counted(ctx context.Context, e *engine.Engine[echo.Context], ticket *core.Ticket, c echo.Context, next echo.HandlerFunc) error {
	res := c.Response()
	original := res.Writer
	recorder, w := status.Record(original)
	res.Writer = w
	err := next(c)
	if res.Writer == w {
		res.Writer = original
	}
	switch {
	case err == nil || recorder.Sent():
		e.Count(ctx, ticket, recorder.Status())
	case !engine.ClientLeft(ctx):
		// The error becomes a status after all middleware has returned, and
		// some cancel the context as they do.
		res.Before(func() { e.Count(context.WithoutCancel(ctx), ticket, res.Status) })
	}
	return err
}

// NewCheck returns the middleware's step as a function for a handler to call,
// with a key or a cost that it read from the body. An empty key means
// Config.Key. The check sets the headers and waits out any delay; if ok is
// false it has written the refusal, and the handler must return err. The ticket is
// nil for a skipped request. NewCheck panics if cfg has Cost or Count.
func NewCheck(policy core.Policy, cfg Config) func(c echo.Context, key string, cost int64) (t *core.Ticket, ok bool, err error) {
	e := engine.NewCheck(policy, cfg.engine())
	return func(c echo.Context, key string, cost int64) (*core.Ticket, bool, error) {
		x := cfg.exchange(c)
		ticket, refusal := e.Check(c, &x, key, cost)
		if refusal != nil {
			return ticket, false, cfg.refuse(c, refusal)
		}
		return ticket, true, nil
	}
}

const ticketKey = "sluice/echolimit.Ticket"

// Ticket returns the ticket of the innermost middleware with KeepTicket that
// admitted the request, or nil.
func Ticket(c echo.Context) *core.Ticket {
	ticket, _ := c.Get(ticketKey).(*core.Ticket)
	return ticket
}

func (cfg *Config) exchange(c echo.Context) engine.Exchange {
	r := c.Request()
	x := engine.Exchange{Context: r.Context(), Request: view.HTTP{R: r}, Header: c.Response().Header()}
	if cfg.Key != nil || cfg.Member != nil { // the full view costs an allocation that the default key does not need
		x.Request = Request(c)
	}
	return x
}

func (cfg *Config) refuse(c echo.Context, refusal *reply.Refusal) error {
	if cfg.OnRefused != nil {
		return cfg.OnRefused(c, *refusal)
	}
	refusal.Write(c.Response())
	return nil
}
