package recipes

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

// The context keys under which authentication stores who is calling.
type (
	orgKey  struct{}
	userKey struct{}
)

var nothing = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func taking(d time.Duration) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(d) })
}

func newStore() core.Store { return core.NewMemoryStore(core.MemoryConfig{}) }

// from returns a request that posts form from addr.
func from(addr, form string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.RemoteAddr = net.JoinHostPort(addr, "50000")
	return r
}

// as returns a request that has been authenticated as a user of an account.
func as(account, user string) *http.Request {
	ctx := context.WithValue(context.Background(), accountKey{}, account)
	ctx = context.WithValue(ctx, orgKey{}, account)
	return httptest.NewRequestWithContext(context.WithValue(ctx, userKey{}, user), http.MethodGet, "/", nil)
}

func acme() *http.Request { return as("acme", "") }

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// together serves n requests in parallel, and counts their statuses.
func together(n int, h http.Handler, request func() *http.Request) map[int]int {
	statuses := make([]int, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { statuses[i] = serve(h, request()).Code })
	}
	wg.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}
