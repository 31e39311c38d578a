package reply_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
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

func ExampleRefusal_Body() {
	refusal := reply.Refusal{Status: http.StatusTooManyRequests, Decision: core.Decision{RetryAfter: 40 * time.Second}}
	fmt.Print(refusal.Body())
	// Output:
	// {"type":"about:blank","title":"Too Many Requests","status":429,"detail":"The rate limit is used up."}
}
