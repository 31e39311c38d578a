package fiberlimit

import (
	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/adapter"
)

// prolong keeps a request from ending with its handler, if it goes on as a stream or a hijacked
// connection. A fasthttp server closes the values in Locals when either has ended. But it closes
// nothing after a timeout, and under Fiber's adaptor for net/http there is no such server.
func prolong(c *fiber.Ctx, pass *adapter.Pass) {
	native := c.Context()
	if native.Hijacked() {
		pass.Hijacked()
	}
	goesOn := pass.Holds() && (native.IsBodyStream() || native.Hijacked())
	if goesOn && native.ConnRequestNum() > 0 && native.LastTimeoutErrorResponse() == nil {
		rest := pass.Prolong()
		end := rest
		if native.Hijacked() && c.App().Server().KeepHijackedConns { // The server leaves the connection open.
			end = adapter.AfterClose(native.Conn(), rest)
		}
		c.Locals(rest, end) // The key is its own, since several passes may hold something.
	}
}
