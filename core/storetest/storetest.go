// Package storetest is the suite that every [core.Store] passes. To check your
// own, call [Run] from a test:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T, now func() time.Time) core.Store {
//			return mystore.New(mystore.Config{Now: now})
//		})
//	}
//
// The cases are timelines on a controlled clock, each named for the rule that
// it checks. None sleeps.
package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testclock"
)

// Run checks a store against every rule. For each case newStore must return an
// empty store whose clock is now, which is safe for concurrent use.
func Run(t *testing.T, newStore func(t *testing.T, now func() time.Time) core.Store) {
	for _, r := range slices.Concat(algorithmRules(), decisionRules(), planRules(), settleRules(), calendarRules(), stepRules()) {
		t.Run(r.name, func(t *testing.T) {
			start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
			clock := testclock.New(start)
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
	var rules []rule
	for kind, limit := range []algorithm{core.FixedWindow, core.SlidingWindow, core.TokenBucket, leakyBucket} {
		rules = append(rules, rule{name + "/" + (core.KindFixed + core.Kind(kind)).String(), func(b *bench) { check(b, limit) }})
	}
	return rules
}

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

// bench is one case's store, clock and current key.
type bench struct {
	*testing.T
	start time.Time
	clock *testclock.Clock
	store core.Store
	key   string
}

func (b *bench) at(d time.Duration) { b.clock.Set(b.start.Add(d)) }

func (b *bench) when() string { return "at " + b.clock.Now().Sub(b.start).String() }

func (b *bench) limiter(limits ...core.Limit) *core.Limiter { return b.named("test", limits...) }

func (b *bench) named(name string, limits ...core.Limit) *core.Limiter {
	b.Helper()
	l, err := core.New(core.Config{Name: name, Limits: limits, Store: b.store, OnStoreError: core.FailClosed})
	require.NoError(b, err)
	return l
}

func (b *bench) ask(l *core.Limiter, cost int64) core.Decision {
	b.Helper()
	d, err := l.AllowN(b.Context(), b.key, cost)
	require.NoError(b, err)
	return d
}

func (b *bench) passes(l *core.Limiter, cost, remaining int64) core.Decision {
	b.Helper()
	d := b.ask(l, cost)
	require.True(b, d.Allowed, "%s a cost of %d must pass: %+v", b.when(), cost, d)
	require.Equal(b, remaining, d.Remaining, "%s: Remaining", b.when())
	return d
}

func (b *bench) refused(l *core.Limiter, cost int64, retryAfter time.Duration) core.Decision {
	b.Helper()
	d := b.ask(l, cost)
	require.False(b, d.Allowed, "%s a cost of %d must be refused: %+v", b.when(), cost, d)
	require.Equal(b, retryAfter, d.RetryAfter, "%s: RetryAfter", b.when())
	return d
}

// admits sends tries requests together, of which want must pass.
func (b *bench) admits(l *core.Limiter, want, tries int) {
	b.Helper()
	got := 0
	for range tries {
		if b.ask(l, 1).Allowed {
			got++
		}
	}
	require.Equal(b, want, got, "%s: how many of %d pass", b.when(), tries)
}

// left checks what each limit has remaining.
func (b *bench) left(l *core.Limiter, want ...int64) {
	b.Helper()
	usage, err := l.Usage(b.Context(), b.key)
	require.NoError(b, err)
	var got []int64
	for _, u := range usage {
		got = append(got, u.Remaining)
	}
	require.Equal(b, want, got, "%s: Remaining by limit", b.when())
}

func (b *bench) reserve(l *core.Limiter, cost int64) *core.Ticket {
	b.Helper()
	ticket, err := l.Reserve(b.Context(), b.key, cost)
	require.NoError(b, err)
	return ticket
}

func (b *bench) settle(ticket *core.Ticket, cost int64) {
	b.Helper()
	require.NoError(b, ticket.Settle(b.Context(), cost))
}
