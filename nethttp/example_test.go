package nethttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/nethttp"
)

func ExampleNew() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	handler := nethttp.New(core.TokenBucket(2, time.Hour))(mux)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// A check limits logins by the account that the body names.
func ExampleNewCheck() {
	check := nethttp.NewCheck(core.SlidingWindow(2, 15*time.Minute), nethttp.Config{})
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		if _, ok := check(w, r, r.FormValue("user"), 1); !ok {
			return
		}
		http.Error(w, "wrong password", http.StatusUnauthorized)
	})

	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		req := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader("user="+user))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, req)
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 401 1
	// 401 0
	// 429 0
	// 401 1
}
