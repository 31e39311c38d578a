package soak

import (
	"log"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// app is what the frameworks serve. A request names its key, plan and cost in headers.
type app struct {
	limiters   map[string]*core.Limiter // by route
	limiterFor func(route, plan string) *core.Limiter
	handle     func(route, key string, cost int64)
	logger     *slog.Logger
}

// costOf reads a Cost header, which is 1 if it is absent.
func costOf(header string) int64 {
	cost, _ := strconv.ParseInt(header, 10, 64)
	return max(cost, 1)
}

// serve starts the four frameworks, none of which recovers a panic quietly.
func (a app) serve(t *testing.T) (urls []string) {
	gin.SetMode(gin.ReleaseMode)
	mux, g, e, f := http.NewServeMux(), gin.New(), echo.New(), fiber.New(fiber.Config{DisableStartupMessage: true})
	key := keyfuncs.Header("Key")
	for route, l := range a.limiters {
		plan := func(r *http.Request) *core.Limiter { return a.limiterFor(route, r.Header.Get("Plan")) }
		cost := func(r *http.Request) int64 { return costOf(r.Header.Get("Cost")) }
		handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { a.handle(route, r.Header.Get("Key"), cost(r)) })

		mux.Handle(route, nethttp.NewWithConfig(l, nethttp.Config{Key: key, Logger: a.logger, LimiterFor: plan, Cost: cost})(handler))
		g.GET(route, ginlimit.NewWithConfig(l, ginlimit.Config{
			Key: key, Logger: a.logger,
			LimiterFor: func(c *gin.Context) *core.Limiter { return plan(c.Request) },
			Cost:       func(c *gin.Context) int64 { return cost(c.Request) },
		}), gin.WrapH(handler))
		e.GET(route, echo.WrapHandler(handler), echolimit.NewWithConfig(l, echolimit.Config{
			Key: key, Logger: a.logger,
			LimiterFor: func(c echo.Context) *core.Limiter { return plan(c.Request()) },
			Cost:       func(c echo.Context) int64 { return cost(c.Request()) },
		}))
		f.Get(route, fiberlimit.NewWithConfig(l, fiberlimit.Config{
			Key: key, Logger: a.logger,
			LimiterFor: func(c *fiber.Ctx) *core.Limiter { return a.limiterFor(route, c.Get("Plan")) },
			Cost:       func(c *fiber.Ctx) int64 { return costOf(c.Get("Cost")) },
		}), func(c *fiber.Ctx) error {
			a.handle(route, strings.Clone(c.Get("Key")), costOf(c.Get("Cost")))
			return nil
		})
	}

	onHTTP := func(h http.Handler) func(net.Listener) error {
		return (&http.Server{Handler: h, ErrorLog: log.New(failer{t}, "", 0)}).Serve
	}
	for _, serve := range []func(net.Listener) error{onHTTP(mux), onHTTP(g), onHTTP(e), f.Listener} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() { _ = serve(listener) }() // if it fails, so do the requests
		urls = append(urls, "http://"+listener.Addr().String())
	}
	return urls
}

// failer fails the test with whatever net/http logs, such as a panic.
type failer struct{ t *testing.T }

func (f failer) Write(p []byte) (int, error) {
	f.t.Errorf("%s", p)
	return len(p), nil
}
