// A small Fiber v3 service behind Sluice.
//
//	go -C fiberlimit/v3 run ./example
//	curl -i localhost:8080/                       # 100 a minute for each address
//	curl -i --retry 1 localhost:8080/search/cats  # and 2 in any 5 seconds
//	curl -i localhost:8080/tenants/acme/report    # and 3 a minute for each tenant
package main

import (
	"flag"
	"log"
	"net"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit/v3"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.Parse()

	hello := func(c fiber.Ctx) error { return c.SendString("hello\n") }
	app := fiber.New()

	// The one line.
	app.Use(fiberlimit.New(core.TokenBucket(100, time.Minute)))
	app.Get("/", hello)

	// A stricter limit for one group of routes.
	search := app.Group("/search", fiberlimit.New(core.SlidingWindow(2, 5*time.Second)))
	search.Get("/:query", hello)

	// A key of your own.
	tenants := app.Group("/tenants/:tenant", fiberlimit.NewWithConfig(core.FixedWindow(3, time.Minute), fiberlimit.Config{
		Key: fiberlimit.KeyFunc(func(c fiber.Ctx) string { return c.Params("tenant") }),
	}))
	tenants.Get("/report", hello)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal(app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true}))
}
