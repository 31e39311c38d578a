// This is a replica that is built against the last release. For each line of
// input (a time, a key, a member, an estimate and a true cost) it prints its decision.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
)

func main() {
	var now, estimate, cost int64
	var key, member string
	store := redisstore.New(redis.NewClient(&redis.Options{Addr: os.Args[1]}), redisstore.Config{
		Timeout: time.Minute, Now: func() time.Time { return time.UnixMicro(now) },
	})
	l := core.MustNew(core.Config{Name: "api", Store: store, OnStoreError: core.FailClosed, Limits: []core.Limit{
		core.FixedWindow(10, time.Minute), core.SlidingWindow(10, time.Hour), core.TokenBucket(7, 10*time.Second),
		core.LeakyBucket(3, time.Second), core.Daily(10, nil), core.Monthly(10, nil),
		core.Weekly(12, nil), core.FixedWindow(3, time.Minute).PerMember().WithBan(2 * time.Minute),
	}})
	for {
		if _, err := fmt.Scan(&now, &key, &member, &estimate, &cost); err != nil {
			return
		}
		ticket, err := l.Member(member).Reserve(context.Background(), key, estimate)
		if err == nil {
			err = ticket.Settle(context.Background(), cost)
		}
		if err != nil {
			log.Fatal(err)
		}
		d := ticket.Decision()
		fmt.Println(fmt.Sprint(d.Allowed, d.Blocked, d.Delay, d.RetryAfter, d.Name, d.Remaining, d.ResetAfter))
	}
}
