package fiberlimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/fiberlimit/v3"
)

func ExampleNew() {
	app := fiber.New()
	app.Use(fiberlimit.New(core.TokenBucket(2, time.Hour)))
	app.Get("/", func(c fiber.Ctx) error { return c.SendString("hello") })

	for range 3 {
		res, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		if err != nil {
			log.Fatal(err)
		}
		res.Body.Close()
		fmt.Println(res.StatusCode, res.Header.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// A check limits logins by the account that the body names.
func ExampleNewCheck() {
	check := fiberlimit.NewCheck(core.SlidingWindow(2, 15*time.Minute), fiberlimit.Config{})
	app := fiber.New()
	app.Post("/login", func(c fiber.Ctx) error {
		if _, ok, err := check(c, c.FormValue("user"), 1); !ok {
			return err
		}
		return fiber.ErrUnauthorized
	})

	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		req := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader("user="+user))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		res, err := app.Test(req, fiber.TestConfig{})
		if err != nil {
			log.Fatal(err)
		}
		res.Body.Close()
		fmt.Println(res.StatusCode, res.Header.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 401 1
	// 401 0
	// 429 0
	// 401 1
}
