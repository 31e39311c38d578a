package main

import (
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/fiberlimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/nethttp"
)

type framework struct {
	name  string
	serve func(net.Listener, core.Limit) error // until the listener is closed
}

func frameworks() []framework {
	gin.SetMode(gin.ReleaseMode)
	return []framework{
		{"net/http", func(l net.Listener, limit core.Limit) error {
			ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
			return http.Serve(l, nethttp.New(limit)(ok))
		}},
		{"Gin", func(l net.Listener, limit core.Limit) error {
			r := gin.New()
			r.Use(ginlimit.New(limit))
			r.GET("/", func(*gin.Context) {})
			return http.Serve(l, r)
		}},
		{"Echo", func(l net.Listener, limit core.Limit) error {
			e := echo.New()
			e.Use(echolimit.New(limit))
			e.GET("/", func(echo.Context) error { return nil })
			return http.Serve(l, e)
		}},
		{"Fiber", func(l net.Listener, limit core.Limit) error {
			app := fiber.New(fiber.Config{DisableStartupMessage: true})
			app.Use(fiberlimit.New(limit))
			app.Get("/", func(*fiber.Ctx) error { return nil })
			return app.Listener(l)
		}},
	}
}
