// Package suite runs the tests that all adapters share. They are apart from the adapter,
// or a user's go mod tidy would fetch all that they need, such as a Redis client.
package suite

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/testkit/adaptertest"
	"github.com/sluice/sluice/internal/testkit/adaptertest/onredis"
	"github.com/sluice/sluice/keyfuncs"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode) // the default mode prints into the examples' output
	os.Exit(m.Run())
}

func TestSuite(t *testing.T) { adaptertest.Run(t, driver{}) }

func TestOutagesOnRedis(t *testing.T) { adaptertest.RunOutages(t, driver{}, onredis.Backend) }

type driver struct{}

func (driver) OnNetHTTP() bool { return true }

func (driver) Build(app adaptertest.App) adaptertest.Server {
	r := gin.New()
	proxySetups().Apply(app.ProxySetup, r)
	r.Use(chain(app.Use)...)
	for _, route := range app.Routes {
		r.Any(strings.ReplaceAll(route.Path, "{id}", ":id"), append(chain(route.Use), func(c *gin.Context) {
			answer(c, route.Handler(wrap(c)))
		})...)
	}
	return &http.Server{Handler: r, WriteTimeout: app.WriteTimeout, ReadTimeout: app.ReadTimeout}
}

func (driver) NewCheck(policy core.Policy, cfg adaptertest.Config) adaptertest.Check {
	check := ginlimit.NewCheck(policy, config(cfg))
	return func(c adaptertest.Context, key string, cost int64) (*core.Ticket, bool, error) {
		ticket, ok := check(c.(exchange).c, key, cost)
		return ticket, ok, nil
	}
}

func (driver) KeyFunc(key func(adaptertest.Context) string) keyfuncs.Func {
	return ginlimit.KeyFunc(adaptertest.Native(key, wrap))
}

func chain(use []adaptertest.Middleware) (handlers []gin.HandlerFunc) {
	for _, m := range use {
		handlers = append(handlers, middleware(m))
	}
	return handlers
}

func middleware(m adaptertest.Middleware) gin.HandlerFunc {
	switch {
	case m.Func != nil:
		return func(c *gin.Context) {
			defer c.Abort() // or Gin would go on without a call to next
			answer(c, m.Func(wrap(c), func() error {
				c.Next()
				return nil
			}))
		}
	case m.Config != nil:
		return ginlimit.NewWithConfig(m.Policy, config(*m.Config))
	}
	return ginlimit.New(m.Policy)
}

func config(cfg adaptertest.Config) ginlimit.Config {
	native := ginlimit.Config{
		Key: cfg.Key, Member: cfg.Member, Count: cfg.Count, KeepTicket: cfg.KeepTicket, Headers: cfg.Headers, Logger: cfg.Logger,
		Skip:       adaptertest.Native(cfg.Skip, wrap),
		Cost:       adaptertest.Native(cfg.Cost, wrap),
		Priority:   adaptertest.Native(cfg.Priority, wrap),
		LimiterFor: adaptertest.Native(cfg.LimiterFor, wrap),
	}
	if cfg.OnRefused != nil {
		native.OnRefused = func(c *gin.Context, r reply.Refusal) { answer(c, cfg.OnRefused(wrap(c), r)) }
	}
	return native
}

func answer(c *gin.Context, err error) {
	if status, ok := errors.AsType[adaptertest.StatusError](err); ok {
		_ = c.Error(err)
		c.String(int(status), err.Error())
	}
}

type exchange struct{ c *gin.Context }

func wrap(c *gin.Context) adaptertest.Context { return exchange{c} }

func (x exchange) Request() keyfuncs.Request         { return ginlimit.Request(x.c) }
func (x exchange) Ticket() *core.Ticket              { return ginlimit.Ticket(x.c) }
func (x exchange) Header(name string) string         { return x.c.GetHeader(name) }
func (x exchange) Body() string                      { return adaptertest.Body(x.c.Request) }
func (x exchange) Store(key, value string)           { x.c.Set(key, value) }
func (x exchange) Context() context.Context          { return x.c.Request.Context() }
func (x exchange) SetContext(ctx context.Context)    { x.c.Request = x.c.Request.WithContext(ctx) }
func (x exchange) SetHeader(name, value string)      { x.c.Header(name, value) }
func (x exchange) Writer() http.ResponseWriter       { return x.c.Writer }
func (x exchange) HTTPRequest() *http.Request        { return x.c.Request }
func (x exchange) Stream(events <-chan string) error { return adaptertest.Stream(x.c.Writer, events) }

func (x exchange) Upgrade(greeting string) error {
	return adaptertest.Upgrade(x.c.Writer, x.c.Request, greeting)
}

func (x exchange) Reply(status int, body string) error {
	x.c.String(status, body)
	return nil
}

// EarlyHints goes beneath Gin's writer, which would hold the status back.
func (x exchange) EarlyHints() {
	type wrapper interface{ Unwrap() http.ResponseWriter }
	w := x.Writer()
	for outer, ok := w.(wrapper); ok; outer, ok = w.(wrapper) {
		w = outer.Unwrap()
	}
	w.WriteHeader(http.StatusEarlyHints)
}

func (x exchange) Write(body string) error { return adaptertest.Write(x.c.Writer, body) }

func (x exchange) Proxy(upstream string) error {
	return adaptertest.Proxy(x.c.Writer, x.c.Request, upstream)
}

func (x exchange) Reroute(path string) error {
	server, _ := x.Context().Value(http.ServerContextKey).(*http.Server)
	x.c.Request.URL.Path = path
	server.Handler.(*gin.Engine).HandleContext(x.c)
	x.c.Abort()
	return nil
}
