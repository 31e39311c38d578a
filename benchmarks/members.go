package main

import (
	"context"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// members compares a key's limit and a member's with two limits of one key.
func (b bench) members() {
	t, visited := newTable("Two limits, 10,000 clients"), newKeys(10_000, 2)
	var entries []entry
	for _, c := range twoLimits(func() core.Store { return core.NewMemoryStore(core.MemoryConfig{}) }) {
		l := c.open(quota{million * (b.rounds + 1), 100 * day})
		entries = append(entries, entry{c.name, func() []float64 {
			return timed(c.name, 1, million/10, true, func(i int) bool { return l.allow(visited.cycle(i)) })
		}})
	}
	medians := b.inShortRounds().medians(entries)
	for _, e := range entries {
		t.set(e.name, "ns in memory", "%.0f", medians[e.name][0])
	}
	withRedis(func(server *testredis.Server) {
		contenders := twoLimits(func() core.Store { return redisstore.New(single(server.Addr, 0)(), redisstore.Config{}) })
		b.throughput(t, "Decisions a second on Redis, 64 callers", contenders, server, 64, 1000)
	})
	t.print()
	b.manyMembers()
}

func twoLimits(store func() core.Store) []contender {
	open := func(q quota, perMember bool) *core.Limiter {
		second := q.tokenBucket().Named("second")
		if perMember {
			second = second.PerMember()
		}
		return core.MustNew(core.Config{
			Name: "two", Store: store(), OnStoreError: core.FailClosed, Limits: []core.Limit{core.FixedWindow(1e12, day), second},
		})
	}
	return []contender{
		{"Both on the key", func(q quota) limiter {
			l := open(q, false)
			return limiter{allow: func(key string) bool {
				d, _ := l.Allow(context.Background(), key)
				return d.Allowed
			}}
		}},
		{"One on the key, one on its member", func(q quota) limiter {
			l := open(q, true)
			return limiter{allow: func(key string) bool { // each organisation has one user, so the counters are as many
				d, _ := l.Member("user_1234567").Allow(context.Background(), key)
				return d.Allowed
			}}
		}},
	}
}

// manyMembers finds the slowest calls while a store grows to a million counters.
func (b bench) manyMembers() {
	inserted, times := newKeys(million, 1), make([]time.Duration, million)
	grow := func(name string, limit core.Limit, owner func(string) (key, member string)) entry {
		return entry{name, func() []float64 {
			l := core.MustNew(core.Config{Limits: []core.Limit{limit}})
			heap()
			timed(name, 1, million, true, func(i int) bool {
				key, member := owner(inserted.at(i))
				start := time.Now()
				d, _ := l.Member(member).Allow(context.Background(), key)
				times[i] = time.Since(start)
				return d.Allowed
			})
			slowest := percentile(times, 100) // this sorts them
			return []float64{times[million-million/10_000].Seconds() * 1e6, slowest * 1e3}
		}}
	}
	limit := quota{10, day}.tokenBucket()
	entries := []entry{
		grow("A million keys", limit, func(name string) (string, string) { return name, "" }),
		grow("A million members of one key", limit.PerMember(), func(name string) (string, string) { return "global", name }),
	}
	t, medians := newTable("µs for one call while the store grows"), b.medians(entries)
	for _, e := range entries {
		t.set(e.name, "p99.99", "%.0f", medians[e.name][0])
		t.set(e.name, "Slowest", "%.0f", medians[e.name][1])
	}
	t.print()
}
