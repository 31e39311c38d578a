package fiberlimit_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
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

func TestStreamEndsUnderTheAdaptorForNetHTTP(t *testing.T) {
	app, gate, w := fiber.New(), core.MustNewGate(core.GateConfig{Slots: 1}), httptest.NewRecorder()
	app.Get("/", fiberlimit.New(gate), func(c *fiber.Ctx) error { return c.SendStream(strings.NewReader("a stream")) })
	adaptor.FiberApp(app)(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, "a stream", w.Body.String())
	assert.Zero(t, gate.Stats().Running)
}
