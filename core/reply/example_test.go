package reply_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/nethttp"
)

func ExampleHeaders_Write() {
	api := core.MustNew(core.Config{Name: "api", Limits: []core.Limit{core.FixedWindow(100, time.Minute)}})
	admission, err := api.Admit(context.Background(), "acme", 1, core.AdmitOptions{})
	if err != nil {
		log.Fatal(err)
	}

	header := http.Header{}
	(reply.XRateLimit | reply.IETF).Write(header, api, &admission)
	for _, name := range []string{"X-RateLimit-Remaining", "RateLimit-Policy", "RateLimit"} {
		fmt.Printf("%s: %s\n", name, header.Get(name))
	}
	// Output:
	// X-RateLimit-Remaining: 99
	// RateLimit-Policy: "api.1m";q=100;w=60
	// RateLimit: "api.1m";a=99;w=60;r=99;t=60
}

// In front of a proxy, the upstream's headers would be added to ours. With Late, the
// client gets one set: the one with the fewest units left.
func ExampleHeaders_late() {
	proxy := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("X-RateLimit-Limit", "5000")
		w.Header().Add("X-RateLimit-Remaining", "4000")
	})

	for _, headers := range []reply.Headers{reply.XRateLimit, reply.XRateLimit | reply.Late} {
		limit := nethttp.NewWithConfig(core.TokenBucket(100, time.Minute), nethttp.Config{Headers: headers})
		w := httptest.NewRecorder()
		limit(proxy).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Result().Header.Values("X-RateLimit-Remaining"))
	}
	// Output:
	// [99 4000]
	// [99]
}

func ExampleRefusal_Body() {
	refusal := reply.Refusal{Status: http.StatusTooManyRequests, Decision: core.Decision{RetryAfter: 40 * time.Second}}
	fmt.Print(refusal.Body())
	// Output:
	// {"type":"about:blank","title":"Too Many Requests","status":429,"detail":"The rate limit is used up."}
}
