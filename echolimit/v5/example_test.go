package echolimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit/v5"
)

func ExampleNew() {
	e := echo.New()
	e.Use(echolimit.New(core.TokenBucket(2, time.Hour)))
	e.GET("/", func(c *echo.Context) error { return c.String(http.StatusOK, "hello") })

	for range 3 {
		w := httptest.NewRecorder()
		e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// A check limits logins by the account that the body names.
func ExampleNewCheck() {
	check := echolimit.NewCheck(core.SlidingWindow(2, 15*time.Minute), echolimit.Config{})
	e := echo.New()
	e.POST("/login", func(c *echo.Context) error {
		if _, ok, err := check(c, c.FormValue("user"), 1); !ok {
			return err
		}
		return echo.ErrUnauthorized
	})

	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		req := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader("user="+user))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		w := httptest.NewRecorder()
		e.ServeHTTP(w, req)
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 401 1
	// 401 0
	// 429 0
	// 401 1
}
