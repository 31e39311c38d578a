package fiberlimit

import (
	"context"
	"errors"

	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// New returns middleware that limits each client address. It panics on an
// invalid policy. Behind a proxy, it follows the app's ProxyHeader
// and TrustedProxies, under EnableTrustedProxyCheck.
func New(policy core.Policy) fiber.Handler { return NewWithConfig(policy, Config{}) }

// NewWithConfig is [New] with options. It panics on an invalid policy or config.
func NewWithConfig(policy core.Policy, cfg Config) fiber.Handler {
	e, last := adapter.New(policy, cfg.engine()), new(lastProxies)
	return func(c *fiber.Ctx) error {
		x := exchange(c, last)
		pass, refusal := e.Admit(c, &x)
		switch {
		case refusal != nil:
			return cfg.refuse(c, refusal)
		case pass == nil:
			return c.Next()
		}
		return cfg.serve(c, pass)
	}
}

func (cfg *Config) serve(c *fiber.Ctx, pass *adapter.Pass) (err error) {
	if ticket := pass.Ticket(); ticket != nil {
		c.Locals(ticketKey{}, ticket)
	}
	if pass.Refundable() {
		c.Locals(adapter.PassKey, pass)
	}
	if cfg.Headers&reply.Late != 0 {
		watchInnerLimiters(c, pass)
	}
	pass.Run(func() (status int) {
		status, err = cfg.next(c, pass)
		return status
	})
	return err
}

// next runs the rest of the chain, and returns the status of its reply. That is 0 if outer layers will decide it.
func (cfg *Config) next(c *fiber.Ctx, pass *adapter.Pass) (status int, err error) {
	ctx := c.UserContext()
	err = c.Next()
	prolong(c, pass)
	if err == nil {
		return c.Response().StatusCode(), nil
	}
	if timedOut := ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded); timedOut || cfg.Count == nil {
		return 0, err // an outer timeout middleware is waiting for this error
	}
	// Fiber has no hook between its error handler and the reply, so the
	// only way to the true status is to call that handler here.
	if c.App().ErrorHandler(c, err) != nil {
		_ = c.SendStatus(fiber.StatusInternalServerError) // as Fiber would; it cannot fail
	}
	return c.Response().StatusCode(), nil
}

// NewCheck returns the middleware's step as a function for a handler to call,
// with a key or a cost that it read from the body. An empty key means
// Config.Key. The check sets the headers and waits out any delay; if ok is
// false it has written the refusal, and the handler must return err. The ticket is
// nil for a skipped request. NewCheck panics on a gate, Cost, Count or [reply.Late].
//
// Under a [core.InFlight] limit, the handler must release the ticket.
func NewCheck(policy core.Policy, cfg Config) func(c *fiber.Ctx, key string, cost int64) (t *core.Ticket, ok bool, err error) {
	check, last := adapter.NewCheck(policy, cfg.engine()), new(lastProxies)
	return func(c *fiber.Ctx, key string, cost int64) (*core.Ticket, bool, error) {
		x := exchange(c, last)
		ticket, refusal := check(c, &x, key, cost)
		if refusal != nil {
			return ticket, false, cfg.refuse(c, refusal)
		}
		return ticket, true, nil
	}
}

type ticketKey struct{}

// Ticket returns the ticket of the innermost middleware with KeepTicket that
// admitted the request, or nil. Call it in the handler, and not in a stream writer:
// that runs later, when Fiber may have given c to another client's request.
func Ticket(c *fiber.Ctx) *core.Ticket {
	ticket, _ := c.Locals(ticketKey{}).(*core.Ticket)
	return ticket
}

func exchange(c *fiber.Ctx, last *lastProxies) adapter.Exchange {
	native := c.Context()
	x := adapter.Exchange{Context: c.UserContext(), Request: request{c: c}, Header: header{&native.Response.Header}, ID: native.ID()}
	if proxies := last.of(c.App()); proxies.client != nil {
		x.Request = proxied{request{c: c}, proxies}
	}
	if hasUnreadBody(c) {
		x.ReadTimeout = c.App().Server().ReadTimeout
	}
	return x
}

func (cfg *Config) refuse(c *fiber.Ctx, refusal *reply.Refusal) error {
	c.Status(refusal.Status)
	tellOuterLimiters(c, refusal)
	if hasUnreadBody(c) { // fasthttp would take the rest of it for the next request.
		c.Response().SetConnectionClose()
	}
	if cfg.OnRefused != nil {
		return cfg.OnRefused(c, *refusal)
	}
	c.Response().Header.SetContentType(reply.ContentType)
	return c.SendString(refusal.Body())
}

// hasUnreadBody is only ever true under StreamRequestBody. Even then, fasthttp has read the first 8 kB, or as much as its BodyLimit.
func hasUnreadBody(c *fiber.Ctx) bool {
	if !c.Request().IsBodyStream() {
		return false
	}
	const chunked = -1
	length := c.Request().Header.ContentLength()
	return length == chunked || length > min(8<<10, c.App().Server().MaxRequestBodySize)
}
