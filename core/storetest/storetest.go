package storetest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// Run checks a store against the rules that every store must keep. For each case newStore must return an
// empty store whose clock is now, which is safe for concurrent use. The rules for
// members and blocks are skipped unless it is a [core.ExtendedStore].
func Run(t *testing.T, newStore func(t *testing.T, now func() time.Time) core.Store) {
	run(t, newStore, slices.Concat(
		fixedRules(), slidingRules(), tokenRules(), leakyRules(), calendarRules(),
		arithmeticRules(), backwardsRules(), decisionRules(), identityRules(), shadowRules(),
		planRules(), settleRules(), usageRules(), concurrencyRules(), stepRules(), inFlightRules(),
		extended(memberRules()), extended(blockRules()), extended(banRules()), extended(nextUnitRules()), extended(inFlightMemberRules()),
	))
}

// RunRenewals checks a store against the rules for [core.Weekly] and [core.Limit.From], which
// [Run] leaves out. A store passes them if it takes each window's end from [core.Rule.WindowEnd].
func RunRenewals(t *testing.T, newStore func(t *testing.T, now func() time.Time) core.Store) {
	run(t, newStore, renewalRules())
}

func run(t *testing.T, newStore func(*testing.T, func() time.Time) core.Store, rules []rule) {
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

// extended makes rules skip a store that limiters do not take for a [core.ExtendedStore].
func extended(rules []rule) []rule {
	for i, r := range rules {
		rules[i].check = func(b *bench) {
			_, err := b.limiter(core.FixedWindow(1, hour)).Plan(core.FixedWindow(1, hour).PerMember())
			if errors.Is(err, errors.ErrUnsupported) {
				b.Skip(err)
			}
			r.check(b)
		}
	}
	return rules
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
