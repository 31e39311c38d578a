package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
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

// named fails closed, so that no error of the store can pass for a decision.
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

func (b *bench) usage(l *core.Limiter) []core.Usage {
	b.Helper()
	usage, err := l.Usage(b.Context(), b.key)
	require.NoError(b, err)
	return usage
}

// left checks what each limit has remaining.
func (b *bench) left(l *core.Limiter, want ...int64) {
	b.Helper()
	var got []int64
	for _, u := range b.usage(l) {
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

// row is a request and its whole answer. It is refused if it has a retry.
type row struct {
	at           time.Duration
	cost         int64
	delay, retry time.Duration
	left         int64
	reset        time.Duration
}

// timeline checks one limit against a table of requests.
func timeline(limit core.Limit, rows []row) func(*bench) {
	return func(b *bench) {
		l := b.limiter(limit)
		r := l.Rules()[0]
		for i, row := range rows {
			b.at(row.at)
			require.Equal(b, core.Decision{
				Allowed: row.retry == 0, Delay: row.delay, RetryAfter: row.retry,
				Name: r.Name, Limit: r.Capacity, Remaining: row.left, ResetAfter: row.reset,
			}, b.ask(l, row.cost), "%v, row %d: a cost of %d %s", limit, i+1, row.cost, b.when())
		}
	}
}

// spaced sends 20 requests a gap apart, of which only the first few must pass.
func spaced(limit core.Limit, gap time.Duration, pass int) func(*bench) {
	return func(b *bench) {
		l := b.limiter(limit)
		for i := range 20 {
			b.at(time.Duration(i) * gap)
			require.Equal(b, i < pass, b.ask(l, 1).Allowed, "%s: Allowed", b.when())
		}
	}
}
