package fiberlimit_test

import (
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit"
)

func TestRequestEndsThoughItsHandlerCallsTimeoutError(t *testing.T) {
	for _, onlyOne := range []core.Policy{core.MustNewGate(core.GateConfig{Slots: 1}), core.InFlight(1)} {
		app := fiber.New()
		app.Get("/", fiberlimit.New(onlyOne), func(c *fiber.Ctx) error {
			c.Context().TimeoutError("too slow")
			return c.SendStream(strings.NewReader("a stream that nobody will send"))
		})
		assert.Equal(t, []int{408, 408}, statuses(t, app, "/", "/"))
	}
}
