// A small Echo v5 service behind Sluice.
//
//	go -C echolimit/v5 run ./example
//	curl -i localhost:8080/                       # 100 a minute for each address
//	curl -i --retry 1 localhost:8080/search/cats  # and 2 in any 5 seconds
//	curl -i localhost:8080/tenants/acme/report    # and 3 a minute for each tenant
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit/v5"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.Parse()

	hello := func(c *echo.Context) error { return c.String(http.StatusOK, "hello\n") }
	e := echo.New()

	// The one line.
	e.Use(echolimit.New(core.TokenBucket(100, time.Minute)))
	e.GET("/", hello)

	// A stricter limit for one group of routes.
	search := e.Group("/search", echolimit.New(core.SlidingWindow(2, 5*time.Second)))
	search.GET("/:query", hello)

	// A key of your own.
	tenants := e.Group("/tenants/:tenant", echolimit.NewWithConfig(core.FixedWindow(3, time.Minute), echolimit.Config{
		Key: echolimit.KeyFunc(func(c *echo.Context) string { return c.Param("tenant") }),
	}))
	tenants.GET("/report", hello)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal(http.Serve(listener, e))
}
