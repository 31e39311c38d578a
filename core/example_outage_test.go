package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
)

// unreachable stands for a Redis that is down.
type unreachable struct{ core.Store }

func (unreachable) Take(context.Context, core.Step) (core.Result, error) {
	return core.Result{}, errors.New("connection refused")
}

// While the store is down, each replica enforces its part. The Redis store counts the replicas, and SetReplicas sets a floor.
func ExampleLimiter_SetReplicas() {
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(120, time.Minute)},
		Store:  unreachable{},
		Logger: slog.New(slog.DiscardHandler),
	})

	for _, replicas := range []int{3, 10} {
		limiter.SetReplicas(replicas)
		d, _ := limiter.AllowN(context.Background(), "acme", 0)
		fmt.Println("one of", replicas, "replicas allows", d.Remaining, "of", d.Limit)
	}
	// Output:
	// one of 3 replicas allows 40 of 120
	// one of 10 replicas allows 12 of 120
}

// flaky is a store that can be switched off. Its error says that it has certainly counted nothing.
type flaky struct {
	core.Store
	down atomic.Bool
}

func (s *flaky) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if s.down.Load() {
		return core.Result{}, fmt.Errorf("%w: connection refused", core.ErrUnavailable)
	}
	return s.Store.Take(ctx, step)
}

// What is admitted in an outage is written back. Flush waits for that, so call it before the process exits.
func ExampleLimiter_Flush() {
	store := &flaky{Store: core.NewMemoryStore(core.MemoryConfig{})}
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.FixedWindow(1000, time.Hour)},
		Store:  store,
		Logger: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	store.down.Store(true)
	_, _ = limiter.AllowN(ctx, "acme", 400)
	store.down.Store(false)

	fmt.Println(limiter.Flush(ctx))
	usage, _ := limiter.Usage(ctx, "acme")
	fmt.Println("the store has", usage[0].Used)
	// Output:
	// <nil>
	// the store has 400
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
