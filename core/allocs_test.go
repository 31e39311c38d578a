package core_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func assertNoAllocations(t *testing.T, l *core.Limiter, allowed bool) {
	t.Helper()
	ctx, opts := contextFor(t, 24*time.Hour), core.AdmitOptions{Logger: slog.Default()}
	var d core.Decision
	var a core.Admission

	assert.Zero(t, testing.AllocsPerRun(100, func() { d, _ = l.Allow(context.Background(), "k") }), "Allow")
	assert.Zero(t, testing.AllocsPerRun(100, func() { a, _ = l.Admit(ctx, "k", 1, opts) }), "Admit")
	for _, d := range []core.Decision{d, a.Decision} {
		require.NotEmpty(t, d.Name, "the call must have been decided")
		assert.Equal(t, allowed, d.Allowed)
	}
}

func TestKnownKeyAllocatesNothing(t *testing.T) {
	const n = 1000
	check := func(t *testing.T, limits ...core.Limit) {
		l := limiterOf(limits...)
		decide(t, l, "k", 1)
		assertNoAllocations(t, l, true)

		l = limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: noon}), limits...)
		decide(t, l, "k", n)
		assertNoAllocations(t, l, false)
	}
	underEveryKind(t, n, time.Hour, func(t *testing.T, limit core.Limit) { check(t, limit) })
	t.Run("eight limits", func(t *testing.T) {
		check(t,
			core.FixedWindow(n, time.Hour), core.SlidingWindow(n, 2*time.Hour), core.TokenBucket(n, 3*time.Hour),
			core.LeakyBucket(n, 4*time.Hour).WithBurst(n), core.Daily(n, nil), core.Monthly(n, nil),
			core.TokenBucket(1, time.Hour).Shadow(), core.SlidingWindow(n, time.Hour).PerRequest())
	})
}

func TestKnownMemberAllocatesNothing(t *testing.T) {
	l := limiterOf(core.Monthly(1000, nil), core.TokenBucket(1000, time.Hour).PerMember().WithBan(time.Hour))
	var d core.Decision
	assert.Zero(t, testing.AllocsPerRun(100, func() { d, _ = l.Member("ada").Allow(context.Background(), "k") }))
	assert.True(t, d.Allowed)
}

func TestFullSlidingLogAllocatesNothing(t *testing.T) {
	var calls atomic.Int64
	store := core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time {
		return noon().Add(time.Duration(calls.Add(1)) * time.Second)
	}})
	l := limiterIn(store, core.SlidingWindow(1000, time.Minute))
	admittedOf(t, l, "k", 100)
	assertNoAllocations(t, l, true)
}
