package redisstore_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
)

func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	limiter := core.MustNew(core.Config{
		Name:   "api",
		Limits: []core.Limit{core.TokenBucket(90, time.Minute)},
		Store:  redisstore.New(client, redisstore.Config{}),
	})

	// Without Redis, the replica decides by itself.
	_ = client.Close()
	d, err := limiter.Allow(context.Background(), "acme")
	fmt.Println(d.Allowed, d.Degraded, d.Limit, err)
	// Output: true true 90 <nil>
}
