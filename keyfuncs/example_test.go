package keyfuncs_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

func ExampleClientIP() {
	key, err := keyfuncs.ClientIP(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}})
	if err != nil {
		log.Fatal(err)
	}

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:4000"
	// The client made up the first entry, and the proxy appended the second.
	r.Header.Set("X-Forwarded-For", "203.0.113.9, 198.51.100.7")
	fmt.Println(key(nethttp.Request(r)))
	// Output: 198.51.100.7
}

func ExampleClientIn() {
	office, err := keyfuncs.ClientIn(keyfuncs.IPConfig{}, "198.51.100.0/24")
	if err != nil {
		log.Fatal(err)
	}
	cfg := nethttp.Config{Skip: func(r *http.Request) bool { return office(nethttp.Request(r)) }}

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "198.51.100.7:4000"
	fmt.Println(cfg.Skip(r))
	// Output: true
}

func ExampleFirstOf() {
	key := keyfuncs.FirstOf(keyfuncs.Header("X-Api-Key"), keyfuncs.IP())

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	fmt.Println(key(nethttp.Request(r)))
	r.Header.Set("X-Api-Key", "k-123")
	fmt.Println(key(nethttp.Request(r)))
	// Output:
	// ~2:192.0.2.1
	// k-123
}

func ExampleIP() {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for _, r.RemoteAddr = range []string{"198.51.100.7:4000", "[2001:db8:1:2::9]:4000", "@"} {
		fmt.Println(keyfuncs.IP()(nethttp.Request(r)))
	}
	// Output:
	// 198.51.100.7
	// 2001:db8:1:2::/64
	// unix
}

func ExampleJoin() {
	type account struct{}
	key := keyfuncs.Join(keyfuncs.Value(account{}), keyfuncs.Route())

	mux := http.NewServeMux()
	mux.HandleFunc("/users/{id}", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(key(nethttp.Request(r)))
	})

	ctx := context.WithValue(context.Background(), account{}, 42) // as authentication would
	mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/users/7", nil))
	// Output: 42|/users/{id}
}
