package ginlimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
)

func ExampleNew() {
	r := gin.New()
	r.Use(ginlimit.New(core.TokenBucket(2, time.Hour)))
	r.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello") })

	for range 3 {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// A check limits logins by the account that the body names.
func ExampleNewCheck() {
	check := ginlimit.NewCheck(core.SlidingWindow(2, 15*time.Minute), ginlimit.Config{})
	r := gin.New()
	r.POST("/login", func(c *gin.Context) {
		if _, ok := check(c, c.PostForm("user"), 1); !ok {
			return
		}
		c.String(http.StatusUnauthorized, "wrong password")
	})

	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		req := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader("user="+user))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		w := httptest.NewRecorder()
		r.ServeHTTP(w, req)
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 401 1
	// 401 0
	// 429 0
	// 401 1
}
