package main

import (
	"net"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/httprate"
	"github.com/gofiber/fiber/v2"
	fiberlimiter "github.com/gofiber/fiber/v2/middleware/limiter"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/nethttp"
)

const (
	clients  = 100
	requests = 50_000
	bare     = "no limiter"

	// A limit with a longer period is a quota, which has rows of its own.
	ratePeriod = 59 * time.Minute
	aQuota     = "Sluice, a quota"
)

// app serves client i's request without a socket, and reports whether it passed.
type app struct {
	name  string
	serve func(i int) bool
}

// middleware times what a limiter by address adds to an empty handler.
func (b bench) middleware() {
	t := newTable("Added to a request")
	for _, framework := range []struct {
		name string
		apps func(quota) []app
	}{{"net/http", httpApps}, {"Gin", ginApps}, {"Echo v4", echoApps}, {"Echo v5", echo5Apps}, {"Fiber v2", fiberApps}, {"Fiber v3", fiber3Apps}} {
		for _, work := range []struct {
			name     string
			n        int
			admitted bool
		}{{"Admitted", requests * b.rounds, true}, {"Refused", 1, false}} {
			var entries []entry
			for _, a := range framework.apps(quota{work.n, ratePeriod}) {
				if a.name != bare && !b.only.MatchString(framework.name+": "+a.name) {
					continue
				}
				timed(a.name, 1, clients, true, a.serve)
				entries = append(entries, entry{a.name, func() []float64 {
					return timed(a.name, 1, requests, work.admitted || a.name == bare, a.serve)
				}})
			}
			medians := b.medians(entries)
			for _, e := range entries[1:] {
				row := framework.name + ": " + e.name
				t.set(row, work.name+", ns", "%.0f", medians[e.name][0]-medians[bare][0])
				t.set(row, work.name+", allocations", "%.0f", max(medians[e.name][1]-medians[bare][1], 0))
			}
		}
	}
	t.print()
}

func httpApps(q quota) (apps []app) {
	for _, h := range httpHandlers(q) {
		apps = append(apps, app{h.name, serveHTTP(h)})
	}
	return apps
}

type namedHandler struct {
	name string
	http.Handler
}

func httpHandlers(q quota) []namedHandler {
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	byAddress := func(r *http.Request) (string, error) {
		host, _, err := net.SplitHostPort(r.RemoteAddr)
		return httprate.CanonicalizeIP(host), err
	}
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(q.n), Interval: q.per}))
	gcra := throttled.HTTPRateLimiterCtx{RateLimiter: newThrottled(q), VaryBy: &throttled.VaryBy{RemoteAddr: true}}
	return []namedHandler{
		{bare, empty},
		{"Sluice", nethttp.New(q.tokenBucket())(empty)},
		{aQuota, nethttp.New(q.daily())(empty)},
		{"httprate", httprate.LimitBy(q.n, q.per, byAddress)(empty)},
		{"sethvargo/go-limiter", must(httplimit.NewMiddleware(store, httplimit.IPKeyFunc())).Handle(empty)},
		{"throttled", gcra.RateLimit(empty)},
		{"ulule/limiter", ululehttp.NewMiddleware(newUlule(q)).Handler(empty)},
	}
}

func ginApps(q quota) []app {
	gin.SetMode(gin.ReleaseMode)
	with := func(middleware ...gin.HandlerFunc) func(int) bool {
		r := gin.New()
		r.Use(middleware...)
		r.GET("/", func(*gin.Context) {})
		return serveHTTP(r)
	}
	return []app{
		{bare, with()},
		{"Sluice", with(ginlimit.New(q.tokenBucket()))},
		{aQuota, with(ginlimit.New(q.daily()))},
		{"ulule/limiter", with(ululegin.NewMiddleware(newUlule(q)))},
	}
}

func echoApps(q quota) []app {
	with := func(middleware ...echo.MiddlewareFunc) func(int) bool {
		e := echo.New()
		e.Use(middleware...)
		e.GET("/", func(echo.Context) error { return nil })
		return serveHTTP(e)
	}
	return []app{
		{bare, with()},
		{"Sluice, headers off", with(echolimit.NewWithConfig(q.tokenBucket(), echolimit.Config{Headers: reply.NoHeaders}))},
		{"Sluice", with(echolimit.New(q.tokenBucket()))},
		{aQuota, with(echolimit.New(q.daily()))},
		{"its own (no headers)", with(echomiddleware.RateLimiter(newEchoStore(q)))},
	}
}

func fiberApps(q quota) []app {
	with := func(middleware ...fiber.Handler) func(int) bool {
		f := fiber.New()
		for _, m := range middleware {
			f.Use(m)
		}
		f.Get("/", func(*fiber.Ctx) error { return nil })
		return serveFasthttp(f.Handler())
	}
	return []app{
		{bare, with()},
		{"Sluice", with(fiberlimit.New(q.tokenBucket()))},
		{aQuota, with(fiberlimit.New(q.daily()))},
		{"Sluice, reset in seconds like its own", with(fiberlimit.NewWithConfig(q.tokenBucket(), fiberlimit.Config{Headers: reply.XRateLimitDelta}))},
		{"its own", with(fiberlimiter.New(fiberlimiter.Config{Max: q.n, Expiration: q.per}))},
		{"its own, refusing with Sluice's reply", with(fiberlimiter.New(fiberlimiter.Config{Max: q.n, Expiration: q.per, LimitReached: func(c *fiber.Ctx) error {
			refuseLikeSluice(c.Response())
			return nil
		}}))},
	}
}

// refuseLikeSluice adds what Sluice's refusal has beyond Retry-After. Its values are ready-made, so
// it shows what fasthttp alone takes to send them.
func refuseLikeSluice(res *fasthttp.Response) {
	res.Header.SetCanonical([]byte("Cache-Control"), []byte("no-store"))
	res.Header.SetCanonical([]byte("X-Ratelimit-Limit"), []byte("1"))
	res.Header.SetCanonical([]byte("X-Ratelimit-Remaining"), []byte("0"))
	res.Header.SetCanonical([]byte("X-Ratelimit-Reset"), []byte("1800000000"))
	res.Header.SetContentType(reply.ContentType)
	res.SetStatusCode(http.StatusTooManyRequests)
	res.SetBodyString(reply.Refusal{Status: http.StatusTooManyRequests}.Body())
}
