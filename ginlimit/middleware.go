// Package ginlimit limits requests to Gin handlers:
//
//	r.Use(ginlimit.New(core.TokenBucket(100, time.Minute)))
//
// That gives each client address 100 requests a minute, on the routes that are
// added after it. A request over the limit gets 429 with Retry-After, and never
// reaches the handler. Use [NewWithConfig] to count by something else, and
// [NewCheck] for keys and costs that sit in the body.
//
// A [core.Gate], which protects an overloaded server, is mounted in the same way, after the limits.
//
// Behind a proxy, call the engine's SetTrustedProxies. Until then Gin believes any client's
// headers, so its ClientIP is not used.
//
// After HandleContext, a gate cannot give back the quota that the first pass was charged. And if the
// second route hijacks the connection, mount the InFlight limiter on that route too, or the permit is
// released when the handler returns.
package ginlimit

import (
	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/adapter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// New returns middleware that limits each client address. It panics on an
// invalid policy. Behind a proxy, it follows the engine's SetTrustedProxies.
func New(policy core.Policy) gin.HandlerFunc { return NewWithConfig(policy, Config{}) }

// NewWithConfig is [New] with options. It panics on an invalid policy or config.
func NewWithConfig(policy core.Policy, cfg Config) gin.HandlerFunc {
	e := adapter.New(policy, cfg.engine())
	return func(c *gin.Context) {
		x := cfg.exchange(c)
		switch pass, refusal := e.Admit(c, &x); {
		case refusal != nil:
			cfg.refuse(c, refusal)
		case pass == nil:
			c.Next()
		default:
			if ticket := pass.Ticket(); ticket != nil {
				c.Set(ticketKey, ticket)
			}
			if pass.Refundable() {
				c.Set(adapter.PassKey, pass)
			}
			pass.Run(func() int { return next(c, pass) })
		}
	}
}

// NewCheck returns the middleware's step as a function for a handler to call,
// with a key or a cost that it read from the body. An empty key means
// Config.Key. The check sets the headers and waits out any delay; if ok is
// false it has written the refusal, and the handler must return. The ticket is
// nil for a skipped request. NewCheck panics on a gate, Cost, Count or [reply.Late].
//
// Under a [core.InFlight] limit, the handler must release the ticket.
func NewCheck(policy core.Policy, cfg Config) func(c *gin.Context, key string, cost int64) (t *core.Ticket, ok bool) {
	check := adapter.NewCheck(policy, cfg.engine())
	return func(c *gin.Context, key string, cost int64) (*core.Ticket, bool) {
		x := cfg.exchange(c)
		ticket, refusal := check(c, &x, key, cost)
		if refusal != nil {
			cfg.refuse(c, refusal)
		}
		return ticket, refusal == nil
	}
}

const ticketKey = "sluice/ginlimit.Ticket"

// Ticket returns the ticket of the innermost middleware with KeepTicket that
// admitted the request, or nil.
func Ticket(c *gin.Context) *core.Ticket {
	value, _ := c.Get(ticketKey)
	ticket, _ := value.(*core.Ticket)
	return ticket
}

func (cfg *Config) exchange(c *gin.Context) adapter.Exchange {
	x := adapter.Exchange{Context: c.Request.Context(), Request: adapter.HTTPRequest{R: c.Request}, Header: c.Writer.Header(), Writer: c.Writer}
	if cfg.Key != nil || cfg.Member != nil || mayBeProxied(c.Request) { // the full view costs an allocation that the peer's key does not need
		x.Request = Request(c)
	}
	return x
}

func (cfg *Config) refuse(c *gin.Context, refusal *reply.Refusal) {
	c.Abort()
	if cfg.OnRefused != nil {
		c.Status(refusal.Status)
		cfg.OnRefused(c, *refusal)
		return
	}
	refusal.Write(c.Writer)
}
