// Package suite runs the tests that all adapters share. They are apart from the adapter,
// or a user's go mod tidy would fetch all that they need, such as a Redis client.
package suite

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/testkit/adaptertest"
	"github.com/sluice/sluice/internal/testkit/adaptertest/onredis"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func TestSuite(t *testing.T) { adaptertest.Run(t, driver{}) }

func TestOutagesOnRedis(t *testing.T) { adaptertest.RunOutages(t, driver{}, onredis.Backend) }

type driver struct{}

func (driver) OnNetHTTP() bool { return true }

func (driver) ProxySetups() []adaptertest.ProxySetup { return nil }

func (driver) Build(app adaptertest.App) adaptertest.Server {
	mux := http.NewServeMux()
	for _, route := range app.Routes {
		mux.Handle(route.Path, chain(route.Use, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer(w, route.Handler(&exchange{w, r}))
		})))
	}
	return &http.Server{Handler: chain(app.Use, mux), WriteTimeout: app.WriteTimeout, ReadTimeout: app.ReadTimeout, ErrorLog: log.New(io.Discard, "", 0)}
}

func (driver) NewCheck(policy core.Policy, cfg adaptertest.Config) adaptertest.Check {
	check := nethttp.NewCheck(policy, config(cfg))
	return func(c adaptertest.Context, key string, cost int64) (*core.Ticket, bool, error) {
		x := c.(*exchange)
		ticket, ok := check(x.w, x.r, key, cost)
		return ticket, ok, nil
	}
}

func (driver) KeyFunc(key func(adaptertest.Context) string) keyfuncs.Func {
	return nethttp.KeyFunc(adaptertest.Native(key, wrap))
}

func chain(use []adaptertest.Middleware, h http.Handler) http.Handler {
	for _, m := range slices.Backward(use) {
		h = middleware(m, h)
	}
	return h
}

func middleware(m adaptertest.Middleware, next http.Handler) http.Handler {
	switch {
	case m.Func != nil:
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := &exchange{w, r}
			answer(w, m.Func(x, func() error {
				next.ServeHTTP(w, x.r)
				return nil
			}))
		})
	case m.Config != nil:
		return nethttp.NewWithConfig(m.Policy, config(*m.Config))(next)
	}
	return nethttp.New(m.Policy)(next)
}

func config(cfg adaptertest.Config) nethttp.Config {
	native := nethttp.Config{
		Key: cfg.Key, Member: cfg.Member, Count: cfg.Count, KeepTicket: cfg.KeepTicket, Headers: cfg.Headers, Logger: cfg.Logger,
		Skip:       adaptertest.Native(cfg.Skip, wrap),
		Cost:       adaptertest.Native(cfg.Cost, wrap),
		Priority:   adaptertest.Native(cfg.Priority, wrap),
		LimiterFor: adaptertest.Native(cfg.LimiterFor, wrap),
	}
	if cfg.OnRefused != nil {
		native.OnRefused = func(w http.ResponseWriter, r *http.Request, refusal reply.Refusal) {
			answer(w, cfg.OnRefused(&exchange{w, r}, refusal))
		}
	}
	return native
}

func answer(w http.ResponseWriter, err error) {
	if status, ok := errors.AsType[adaptertest.StatusError](err); ok {
		w.WriteHeader(int(status))
	}
}

type exchange struct {
	w http.ResponseWriter
	r *http.Request
}

func wrap(r *http.Request) adaptertest.Context { return &exchange{r: r} }

func (x *exchange) Request() keyfuncs.Request         { return nethttp.Request(x.r) }
func (x *exchange) Ticket() *core.Ticket              { return nethttp.Ticket(x.r) }
func (x *exchange) Header(name string) string         { return x.r.Header.Get(name) }
func (x *exchange) Body() string                      { return adaptertest.Body(x.r) }
func (x *exchange) Context() context.Context          { return x.r.Context() }
func (x *exchange) SetContext(ctx context.Context)    { x.r = x.r.WithContext(ctx) }
func (x *exchange) SetHeader(name, value string)      { x.w.Header().Set(name, value) }
func (x *exchange) Writer() http.ResponseWriter       { return x.w }
func (x *exchange) HTTPRequest() *http.Request        { return x.r }
func (x *exchange) EarlyHints()                       { x.w.WriteHeader(http.StatusEarlyHints) }
func (x *exchange) Stream(events <-chan string) error { return adaptertest.Stream(x.w, events) }
func (x *exchange) Upgrade(greeting string) error     { return adaptertest.Upgrade(x.w, x.r, greeting) }

func (x *exchange) Store(key, value string) {
	x.SetContext(context.WithValue(x.Context(), key, value)) //nolint:revive,staticcheck // the other frameworks' keys are strings
}

func (x *exchange) Reply(status int, body string) error {
	x.w.WriteHeader(status)
	_, err := io.WriteString(x.w, body)
	return err
}

func (x *exchange) Write(body string) error { return adaptertest.Write(x.w, body) }

func (x *exchange) Proxy(upstream string) error { return adaptertest.Proxy(x.w, x.r, upstream) }

func (x *exchange) Reroute(path string) error { return adaptertest.Reroute(x.w, x.r, path) }
