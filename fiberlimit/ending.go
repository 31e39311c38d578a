package fiberlimit

import (
	"github.com/gofiber/fiber/v2"

	"github.com/sluice/sluice/adapter"
)

// prolong keeps a request from ending with its handler, if it goes on as a stream or a
// hijacked connection. fasthttp closes the values in Locals when either has ended. But
// after a timeout it sends neither, and closes nothing.
func prolong(c *fiber.Ctx, pass *adapter.Pass) {
	native := c.Context()
	if pass.Holds() && (native.IsBodyStream() || native.Hijacked()) && native.LastTimeoutErrorResponse() == nil {
		rest := pass.Prolong()
		c.Locals(rest, rest) // It is its own key, since several passes may hold something.
	}
}
