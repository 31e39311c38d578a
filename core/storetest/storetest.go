package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// Run checks a store against the rules that every store must keep. For each case newStore must return an
// empty store whose clock is now, which is safe for concurrent use.
func Run(t *testing.T, newStore func(t *testing.T, now func() time.Time) core.Store) {
	rules := slices.Concat(
		fixedRules(), slidingRules(), tokenRules(), leakyRules(), calendarRules(), renewalRules(),
		arithmeticRules(), backwardsRules(), decisionRules(), nextUnitRules(), identityRules(), shadowRules(),
		planRules(), settleRules(), usageRules(), concurrencyRules(), stepRules(), writeBackRules(),
		memberRules(), blockRules(), banRules(), inFlightRules(), inFlightMemberRules(),
	)
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
			clock := testclock.New(start)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log("the rule broken:", r.name)
				}
			})
			r.check(&bench{T: t, start: start, clock: clock, store: newStore(t, clock.Now), key: "key"})
		})
	}
}

type rule struct {
	name  string
	check func(*bench)
}

// forEach makes one rule for each of the four algorithms.
func forEach(name string, check func(*bench, algorithm)) []rule {
	return append(forWindows(name, check), forBuckets(name, check)...)
}

func forWindows(name string, check func(*bench, algorithm)) []rule {
	return []rule{
		{name + "/fixed", func(b *bench) { check(b, core.FixedWindow) }},
		{name + "/sliding", func(b *bench) { check(b, core.SlidingWindow) }},
	}
}

func forBuckets(name string, check func(*bench, algorithm)) []rule {
	return []rule{
		{name + "/token", func(b *bench) { check(b, core.TokenBucket) }},
		{name + "/leaky", func(b *bench) { check(b, leakyBucket) }},
	}
}

// algorithm makes a limit whose capacity is n.
type algorithm func(n int64, per time.Duration) core.Limit

func leakyBucket(n int64, per time.Duration) core.Limit { return core.LeakyBucket(n, per).WithBurst(n) }

const (
	us     = time.Microsecond
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
	day    = 24 * hour
)
