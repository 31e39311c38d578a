package fiberlimit

import (
	"sync/atomic"

	"github.com/gofiber/fiber/v2"
)

// overLimitKey is where limiters with reply.Late keep a flag. A limiter further in sets it when it hands
// a 429 to its OnRefused, since the reply may then have any status.
type overLimitKey struct{}

// watchInnerLimiters returns the request's flag.
func watchInnerLimiters(c *fiber.Ctx) *atomic.Bool {
	overLimit, ok := c.Context().UserValue(overLimitKey{}).(*atomic.Bool)
	if !ok {
		overLimit = new(atomic.Bool)
		c.Context().SetUserValue(overLimitKey{}, overLimit)
	}
	return overLimit
}

func tellOuterLimiters(c *fiber.Ctx) {
	if overLimit, ok := c.Context().UserValue(overLimitKey{}).(*atomic.Bool); ok {
		overLimit.Store(true)
	}
}
