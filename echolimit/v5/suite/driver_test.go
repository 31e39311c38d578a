// Package suite runs the tests that all adapters share. They are apart from the adapter
// because they import internal packages of the root module, which a user's go mod tidy
// would then need to find in every later version.
package suite

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/echolimit/v5"
	"github.com/sluice/sluice/internal/testkit/adaptertest"
	"github.com/sluice/sluice/internal/testkit/adaptertest/onredis"
	"github.com/sluice/sluice/keyfuncs"
)

func TestSuite(t *testing.T) { adaptertest.Run(t, driver{}) }

func TestOutagesOnRedis(t *testing.T) { adaptertest.RunOutages(t, driver{}, onredis.Backend) }

type driver struct{}

func (driver) OnNetHTTP() bool { return true }

func (driver) Build(app adaptertest.App) adaptertest.Server {
	e := echo.New()
	proxySetups().Apply(app.ProxySetup, e)
	e.HTTPErrorHandler = func(c *echo.Context, err error) {
		if status, ok := errors.AsType[adaptertest.StatusError](err); ok {
			err = echo.NewHTTPError(int(status), "")
		}
		echo.DefaultHTTPErrorHandler(false)(c, err)
	}
	e.Use(chain(app.Use)...)
	for _, route := range app.Routes {
		e.Any(strings.ReplaceAll(route.Path, "{id}", ":id"), adaptertest.Native(route.Handler, wrap), chain(route.Use)...)
	}
	return &http.Server{Handler: e, WriteTimeout: app.WriteTimeout, ReadTimeout: app.ReadTimeout, ErrorLog: log.New(io.Discard, "", 0)}
}

func (driver) NewCheck(policy core.Policy, cfg adaptertest.Config) adaptertest.Check {
	check := echolimit.NewCheck(policy, config(cfg))
	return func(c adaptertest.Context, key string, cost int64) (*core.Ticket, bool, error) {
		return check(c.(exchange).c, key, cost)
	}
}

func (driver) KeyFunc(key func(adaptertest.Context) string) keyfuncs.Func {
	return echolimit.KeyFunc(adaptertest.Native(key, wrap))
}

func chain(use []adaptertest.Middleware) (funcs []echo.MiddlewareFunc) {
	for _, m := range use {
		funcs = append(funcs, middleware(m))
	}
	return funcs
}

func middleware(m adaptertest.Middleware) echo.MiddlewareFunc {
	switch {
	case m.Func != nil:
		return func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c *echo.Context) error { return m.Func(wrap(c), func() error { return next(c) }) }
		}
	case m.Config != nil:
		return echolimit.NewWithConfig(m.Policy, config(*m.Config))
	}
	return echolimit.New(m.Policy)
}

func config(cfg adaptertest.Config) echolimit.Config {
	native := echolimit.Config{
		Key: cfg.Key, Member: cfg.Member, Count: cfg.Count, KeepTicket: cfg.KeepTicket, Headers: cfg.Headers, Logger: cfg.Logger,
		Skip:       adaptertest.Native(cfg.Skip, wrap),
		Cost:       adaptertest.Native(cfg.Cost, wrap),
		Priority:   adaptertest.Native(cfg.Priority, wrap),
		LimiterFor: adaptertest.Native(cfg.LimiterFor, wrap),
	}
	if cfg.OnRefused != nil {
		native.OnRefused = func(c *echo.Context, r reply.Refusal) error { return cfg.OnRefused(wrap(c), r) }
	}
	return native
}

type exchange struct{ c *echo.Context }

func wrap(c *echo.Context) adaptertest.Context { return exchange{c} }

func (x exchange) Request() keyfuncs.Request           { return echolimit.Request(x.c) }
func (x exchange) Ticket() *core.Ticket                { return echolimit.Ticket(x.c) }
func (x exchange) Header(name string) string           { return x.c.Request().Header.Get(name) }
func (x exchange) Body() string                        { return adaptertest.Body(x.c.Request()) }
func (x exchange) Store(key, value string)             { x.c.Set(key, value) }
func (x exchange) Context() context.Context            { return x.c.Request().Context() }
func (x exchange) SetContext(ctx context.Context)      { x.c.SetRequest(x.c.Request().WithContext(ctx)) }
func (x exchange) SetHeader(name, value string)        { x.c.Response().Header().Set(name, value) }
func (x exchange) Writer() http.ResponseWriter         { return x.c.Response() }
func (x exchange) HTTPRequest() *http.Request          { return x.c.Request() }
func (x exchange) Reply(status int, body string) error { return x.c.String(status, body) }
func (x exchange) Stream(events <-chan string) error   { return adaptertest.Stream(x.Writer(), events) }

func (x exchange) Upgrade(greeting string) error {
	return adaptertest.Upgrade(x.Writer(), x.c.Request(), greeting)
}

func (x exchange) EarlyHints() { x.c.Response().WriteHeader(http.StatusEarlyHints) }

func (x exchange) Write(body string) error { return adaptertest.Write(x.Writer(), body) }

func (x exchange) Proxy(upstream string) error {
	return adaptertest.Proxy(x.Writer(), x.c.Request(), upstream)
}

func (x exchange) Reroute(path string) error {
	return adaptertest.Reroute(x.Writer(), x.c.Request(), path)
}
