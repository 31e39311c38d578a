package main

import (
	"context"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit"
	echolimit5 "github.com/sluice/sluice/echolimit/v5"
	"github.com/sluice/sluice/fiberlimit"
	fiberlimit3 "github.com/sluice/sluice/fiberlimit/v3"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/keyfuncs"
)

const proxyAddress, proxyRange = "192.168.0.1", "192.168.0.0/16"

// proxied times what a limiter adds to a request that comes through a trusted proxy. Each client
// can spend only its own share, so a key that was the proxy's would fail the run.
func (b bench) proxied() {
	t := newTable("ns added behind a trusted proxy")
	explicit := keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{proxyRange}})
	limit := quota{requests / clients * b.rounds, ratePeriod}.tokenBucket()
	for _, framework := range []struct {
		name string
		app  func(core.Policy, keyfuncs.Func) func(int) bool // without a limiter, if the policy is nil
	}{{"Gin", proxiedGin}, {"Echo v4", proxiedEcho}, {"Echo v5", proxiedEcho5}, {"Fiber v2", proxiedFiber}, {"Fiber v3", proxiedFiber3}} {
		var entries []entry
		for _, a := range []app{{bare, framework.app(nil, nil)}, {"The default key", framework.app(limit, nil)}, {"`ClientIP`", framework.app(limit, explicit)}} {
			if b.only.MatchString(framework.name+": "+a.name) || a.name == bare {
				entries = append(entries, entry{a.name, func() []float64 { return timed(a.name, 1, requests, true, a.serve) }})
			}
		}
		medians := b.medians(entries)
		for _, e := range entries[1:] {
			t.set(e.name, framework.name, "%.0f", medians[e.name][0]-medians[bare][0])
		}
	}
	t.print()
}

func proxiedGin(policy core.Policy, key keyfuncs.Func) func(int) bool {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	check(r.SetTrustedProxies([]string{proxyRange}))
	if policy != nil {
		r.Use(ginlimit.NewWithConfig(policy, ginlimit.Config{Key: key}))
	}
	r.GET("/", func(*gin.Context) {})
	return serveProxiedHTTP(r)
}

func proxiedEcho(policy core.Policy, key keyfuncs.Func) func(int) bool {
	e := echo.New()
	_, trusted, _ := net.ParseCIDR(proxyRange)
	e.IPExtractor = echo.ExtractIPFromXFFHeader(echo.TrustPrivateNet(false), echo.TrustIPRange(trusted))
	if policy != nil {
		e.Use(echolimit.NewWithConfig(policy, echolimit.Config{Key: key}))
	}
	e.GET("/", func(echo.Context) error { return nil })
	return serveProxiedHTTP(e)
}

func proxiedEcho5(policy core.Policy, key keyfuncs.Func) func(int) bool {
	e := echo5.New()
	_, trusted, _ := net.ParseCIDR(proxyRange)
	e.IPExtractor = echo5.ExtractIPFromXFFHeader(echo5.TrustPrivateNet(false), echo5.TrustIPRange(trusted))
	if policy != nil {
		e.Use(echolimit5.NewWithConfig(policy, echolimit5.Config{Key: key}))
	}
	e.GET("/", func(*echo5.Context) error { return nil })
	return serveProxiedHTTP(e)
}

func proxiedFiber(policy core.Policy, key keyfuncs.Func) func(int) bool {
	f := fiber.New(fiber.Config{ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{proxyRange}})
	if policy != nil {
		f.Use(fiberlimit.NewWithConfig(policy, fiberlimit.Config{Key: key}))
	}
	f.Get("/", func(*fiber.Ctx) error { return nil })
	return serveProxiedFasthttp(f.Handler())
}

func proxiedFiber3(policy core.Policy, key keyfuncs.Func) func(int) bool {
	f := fiber3.New(fiber3.Config{ProxyHeader: "X-Forwarded-For", TrustProxy: true, TrustProxyConfig: fiber3.TrustProxyConfig{Proxies: []string{proxyRange}}})
	if policy != nil {
		f.Use(fiberlimit3.NewWithConfig(policy, fiberlimit3.Config{Key: key}))
	}
	f.Get("/", func(fiber3.Ctx) error { return nil })
	return serveProxiedFasthttp(f.Handler())
}

func serveProxiedHTTP(h http.Handler) func(int) bool {
	return serveRequests(context.Background(), h, func(r *http.Request, client string) {
		r.RemoteAddr, r.Header["X-Forwarded-For"] = proxyAddress+":50000", []string{client}
	})
}

func serveProxiedFasthttp(handler fasthttp.RequestHandler) func(int) bool {
	addrs, proxy, next := newKeys(clients, 1), &net.TCPAddr{IP: net.ParseIP(proxyAddress), Port: 50000}, 0
	return serveFasthttp(func(ctx *fasthttp.RequestCtx) {
		next++
		ctx.SetRemoteAddr(proxy)
		ctx.Request.Header.Set("X-Forwarded-For", addrs.cycle(next))
		handler(ctx)
	})
}
