package fiberlimit_test

import (
	"net"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/assert"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit"
)

func TestMiddlewareThatAppsShareFollowsEachOnesProxies(t *testing.T) {
	limit := fiberlimit.NewWithConfig(core.TokenBucket(100, time.Minute), fiberlimit.Config{KeepTicket: true})
	keyIn := func(trusted string, peer net.Addr) string {
		app := fiber.New(fiber.Config{EnableTrustedProxyCheck: true, ProxyHeader: "X-Forwarded-For", TrustedProxies: []string{trusted}})
		app.Get("/", limit, func(c *fiber.Ctx) error { return c.SendString(fiberlimit.Ticket(c).Key()) })
		var req fasthttp.Request
		req.Header.Set("X-Forwarded-For", "198.51.100.7")
		var ctx fasthttp.RequestCtx
		ctx.Init(&req, peer, nil)
		app.Handler()(&ctx)
		return string(ctx.Response.Body())
	}
	public, socket := &net.TCPAddr{IP: net.IPv4(203, 0, 113, 9)}, &net.UnixAddr{Name: "@", Net: "unix"}
	assert.Equal(t, "198.51.100.7", keyIn("203.0.113.9", public))
	assert.Equal(t, "203.0.113.9", keyIn("10.0.0.1", public))
	assert.Equal(t, "198.51.100.7", keyIn("0.0.0.0", socket), "that is Fiber's address for a Unix socket")
}

// Timeout middleware lets a handler run on, while fasthttp gives its context to the connection's next request.
func TestNextRequestInTheSameContextIsNotTakenForOneThatStillRuns(t *testing.T) {
	var ctx fasthttp.RequestCtx
	app, statuses := fiber.New(), []int{}
	app.Get("/", fiberlimit.New(core.InFlight(1)), func(*fiber.Ctx) error {
		if statuses = append(statuses, fiber.StatusOK); len(statuses) == 1 {
			ctx.Init(new(fasthttp.Request), nil, nil)
			app.Handler()(&ctx)
			statuses = append(statuses, ctx.Response.StatusCode())
		}
		return nil
	})
	ctx.Init(new(fasthttp.Request), nil, nil)
	app.Handler()(&ctx)
	assert.Equal(t, []int{200, 429}, statuses)
}
