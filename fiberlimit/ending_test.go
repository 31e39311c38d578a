package fiberlimit_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestShedRequestIsRefundedThoughItsKeysBufferIsReused(t *testing.T) {
	app, gate := fiber.New(), core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: time.Microsecond})
	_, err := gate.Enter(t.Context(), "another client")
	require.NoError(t, err)
	byPath := fiberlimit.Config{Key: fiberlimit.KeyFunc(func(c *fiber.Ctx) string { return c.Path() })}
	app.Use(fiberlimit.NewWithConfig(core.FixedWindow(1, time.Hour), byPath), func(c *fiber.Ctx) error {
		c.Path("/new")
		return c.Next()
	}, fiberlimit.New(gate))
	assert.Equal(t, []int{503, 503}, statuses(t, app, "/old", "/old"))
}
