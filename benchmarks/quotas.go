package main

import (
	"context"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// quotas measures what FailLocal pays for keeping snapshots, which FailClosed does not, and
// what a plan costs that is made for each request.
func (b bench) quotas() {
	t, paris := newTable("A monthly quota, Redis on loopback"), must(time.LoadLocation("Europe/Paris"))
	since, visited := time.Date(2026, time.January, 31, 9, 30, 0, 0, paris), newKeys(10_000, 2)
	withRedis(func(server *testredis.Server) {
		var entries []entry
		for _, c := range []struct {
			name       string
			mode       core.FailureMode
			perRequest bool
		}{
			{"FailClosed", core.FailClosed, false},
			{"FailLocal", core.FailLocal, false},
			{"FailLocal, a new Plan for each call", core.FailLocal, true},
		} {
			quota := core.Monthly(million, paris)
			l := core.MustNew(core.Config{
				Name: "quota", Limits: []core.Limit{quota.From(since)}, OnStoreError: c.mode,
				Store: redisstore.New(single(server.Addr, 0)(), redisstore.Config{Timeout: time.Second}),
			})
			allow := func(key string, cost int64) bool {
				plan := l
				if c.perRequest {
					plan = must(l.Plan(quota.From(since)))
				}
				d := must(plan.AllowN(context.Background(), key, cost))
				return d.Allowed && !d.Degraded
			}
			allow("flooder", million)
			admit, refuse := func(i int) bool { return allow(visited.cycle(i), 1) }, func(int) bool { return allow("flooder", 1) }
			entries = append(entries, entry{c.name, func() []float64 {
				return []float64{
					timed(c.name, 1, 1000, true, admit)[0], timed(c.name, 64, 100, true, admit)[0], timed(c.name, 64, 2000, false, refuse)[0],
				}
			}})
		}
		medians := b.medians(entries)
		for _, e := range entries {
			for i, column := range []string{"µs a decision, 1 caller", "64 callers", "A flood's refusal"} {
				t.set(e.name, column, "%.2f", medians[e.name][i]/1e3)
			}
		}
	})
	t.print()
}
