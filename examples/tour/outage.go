package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const (
	replicaCount = 3
	quota        = 900
)

// outageScene cuts three replicas off from a real Redis, and shows what that has counted.
func outageScene(out io.Writer) error {
	if _, err := testredis.Program(); err != nil {
		fmt.Fprintln(out, "\nThe last scene, an outage of Redis, needs redis-server. Run make redis to install it.")
		return nil
	}
	logging.Disable()
	dir, err := os.MkdirTemp("", "sluice-tour")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := testredis.Launch(dir)
	if err != nil {
		return err
	}
	defer server.Kill()
	network, err := testredis.LaunchProxy(server.Addr)
	if err != nil {
		return err
	}
	defer network.Cut()

	f := fleet{out: out, inspector: limiterOn(server.Addr)}
	for range replicaCount {
		f.replicas = append(f.replicas, limiterOn(network.Addr))
	}
	fmt.Fprintf(out, "\n%d replicas share a customer's quota of %d a month, in Redis. They count themselves.\n\n", replicaCount, quota)
	fmt.Fprintf(out, "%-44s %8s %9s %9s\n", "", "requests", "admitted", "Redis has")
	f.ask("Redis is up", 150)
	time.Sleep(2500 * time.Millisecond)
	network.Cut()
	f.ask("It is cut off, and each replica decides", 600)
	if err := network.Mend(); err != nil {
		return err
	}
	time.Sleep(2 * time.Second)
	f.ask("It is back, and two seconds have passed", 0)
	f.ask("The customer goes on", 600)
	return f.err
}

func limiterOn(addr string) *core.Limiter {
	return core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.Monthly(quota, nil).From(time.Now().Truncate(24*time.Hour).AddDate(0, 0, -7))},
		Store:  redisstore.New(redis.NewClient(&redis.Options{Addr: addr}), redisstore.Config{}),
		Logger: slog.New(slog.DiscardHandler),
	})
}

type fleet struct {
	out       io.Writer
	replicas  []*core.Limiter
	inspector *core.Limiter // is never cut off
	err       error
}

// ask spreads requests over the replicas, and prints how they fared.
func (f *fleet) ask(when string, requests int) {
	ctx, admitted := context.Background(), 0
	for i := range requests {
		if d, _ := f.replicas[i%len(f.replicas)].Allow(ctx, "acme"); d.Allowed {
			admitted++
		}
	}
	usage, err := f.inspector.Usage(ctx, "acme")
	if err != nil {
		f.err = err
		return
	}
	fmt.Fprintf(f.out, "%-44s %8d %9d %9d\n", when, requests, admitted, usage[0].Used)
}
