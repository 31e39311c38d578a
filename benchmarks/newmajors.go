package main

import (
	"github.com/gofiber/fiber/v3"
	fiberlimiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/labstack/echo/v5"
	echomiddleware "github.com/labstack/echo/v5/middleware"

	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/echolimit/v5"
	"github.com/sluice/sluice/fiberlimit/v3"
)

func echo5Apps(q quota) []app {
	with := func(middleware ...echo.MiddlewareFunc) func(int) bool {
		e := echo.New()
		e.Use(middleware...)
		e.GET("/", func(*echo.Context) error { return nil })
		return serveHTTP(e)
	}
	store := echomiddleware.NewRateLimiterMemoryStoreWithConfig(
		echomiddleware.RateLimiterMemoryStoreConfig{Rate: float64(q.rate()), Burst: q.n, ExpiresIn: q.per})
	return []app{
		{bare, with()},
		{"Sluice", with(echolimit.New(q.tokenBucket()))},
		{aQuota, with(echolimit.New(q.daily()))},
		{"its own", with(echomiddleware.RateLimiter(store))},
	}
}

func fiber3Apps(q quota) []app {
	with := func(middleware ...fiber.Handler) func(int) bool {
		f := fiber.New()
		for _, m := range middleware {
			f.Use(m)
		}
		f.Get("/", func(fiber.Ctx) error { return nil })
		return serveFasthttp(f.Handler())
	}
	return []app{
		{bare, with()},
		{"Sluice", with(fiberlimit.New(q.tokenBucket()))},
		{aQuota, with(fiberlimit.New(q.daily()))},
		{"Sluice, reset in seconds like its own", with(fiberlimit.NewWithConfig(q.tokenBucket(), fiberlimit.Config{Headers: reply.XRateLimitDelta}))},
		{"its own", with(fiberlimiter.New(fiberlimiter.Config{Max: q.n, Expiration: q.per}))},
		{"its own, refusing with Sluice's reply", with(fiberlimiter.New(fiberlimiter.Config{Max: q.n, Expiration: q.per, LimitReached: func(c fiber.Ctx) error {
			refuseLikeSluice(c.Response())
			return nil
		}}))},
	}
}
