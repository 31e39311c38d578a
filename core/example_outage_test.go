package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/sluice/sluice/core"
)

// unreachable stands for a Redis that is down.
type unreachable struct{ core.Store }

func (unreachable) Take(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, errors.New("connection refused")
}

// While the store is down, each replica enforces its part. Call SetReplicas when their number changes.
func ExampleLimiter_SetReplicas() {
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(120, time.Minute)},
		Store:  unreachable{},
		Logger: slog.New(slog.DiscardHandler),
	})

	for _, replicas := range []int{3, 10} {
		limiter.SetReplicas(replicas)
		d, _ := limiter.Allow(context.Background(), "acme")
		fmt.Println("one of", replicas, "replicas allows", d.Limit)
	}
	// Output:
	// one of 3 replicas allows 40
	// one of 10 replicas allows 12
}

// An outage is logged once, however many requests meet it.
func ExampleConfig_logger() {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(120, time.Minute)},
		Store:  unreachable{},
		Logger: slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime})),
	})

	for range 3 {
		d, _ := limiter.Allow(context.Background(), "acme")
		fmt.Println("allowed:", d.Allowed, "degraded:", d.Degraded)
	}
	// Output:
	// level=ERROR msg="sluice: the store is unavailable" limiter=api mode=local error="sluice: store unavailable: connection refused"
	// allowed: true degraded: true
	// allowed: true degraded: true
	// allowed: true degraded: true
}
