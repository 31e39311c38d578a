package core_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestAdmitRefusesADelayThatWouldOutlastTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(core.Daily(100, nil), core.LeakyBucket(1, time.Second))
		admit := func() core.Admission {
			a, err := l.Admit(contextFor(t, 2*time.Second), "k", 1, core.AdmitOptions{})
			require.NoError(t, err)
			return a
		}
		decide(t, l, "k", 5)

		refusal := admit()
		assert.False(t, refusal.Allowed)
		assert.Zero(t, refusal.Delay)
		assert.Equal(t, "1s", refusal.Name)
		assert.Equal(t, 3*time.Second+time.Microsecond, refusal.RetryAfter)
		assert.EqualValues(t, 95, unitsLeft(t, l, "k"), "a refusal spends nothing")

		time.Sleep(refusal.RetryAfter - time.Microsecond)
		assert.False(t, admit().Allowed, "a delay may not end with the deadline")
		time.Sleep(time.Microsecond)
		admission := admit()
		assert.True(t, admission.Allowed)
		assert.Equal(t, 2*time.Second-time.Microsecond, admission.Delay)
	})
}

func TestOnlyAdmitHoldsAnEnforcedQueueToTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := contextFor(t, time.Millisecond)
		slow := core.LeakyBucket(1, time.Second)

		l := limiterOf(slow)
		decide(t, l, "k", 5)
		d, err := l.Allow(ctx, "k")
		require.NoError(t, err)
		assert.Equal(t, 5*time.Second, d.Delay, "Allow leaves the delay to its caller")

		l = limiterOf(slow.Shadow(), core.LeakyBucket(1, time.Millisecond))
		decide(t, l, "k", 5)
		time.Sleep(5 * time.Millisecond)
		a, err := l.Admit(contextFor(t, time.Millisecond), "k", 1, core.AdmitOptions{})
		require.NoError(t, err)
		assert.True(t, a.Allowed)
		assert.Zero(t, a.Delay)
		assert.Empty(t, a.Shadowed)
	})
}

func TestAdmitTellsTheStoresTime(t *testing.T) {
	limit := core.TokenBucket(1, time.Hour)
	at := func(t *testing.T, l *core.Limiter) time.Time {
		a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
		require.NoError(t, err)
		return a.At.UTC()
	}
	store := newFaultyStore()
	assert.Equal(t, noon(), at(t, limiterIn(store, limit)))
	assert.Equal(t, noon(), at(t, limiterIn(store.memory, limit)))

	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(limit)
		for range 2 {
			time.Sleep(90 * time.Second)
			assert.Equal(t, time.Now().UTC(), at(t, l))
		}
	})
}

func TestAdmitGivesATicketOnlyIfAsked(t *testing.T) {
	l := limiterOf(core.FixedWindow(10, time.Hour))
	a, err := l.Admit(t.Context(), "k", 1, core.AdmitOptions{})
	require.NoError(t, err)
	assert.Nil(t, a.Ticket)

	a, err = l.Admit(t.Context(), "k", 5, core.AdmitOptions{Ticket: true})
	require.NoError(t, err)
	assert.Equal(t, a.Decision, a.Ticket.Decision())
	assert.Equal(t, "k", a.Ticket.Key())
	require.NoError(t, a.Ticket.Settle(t.Context(), 2))
	assert.EqualValues(t, 7, unitsLeft(t, l, "k"))

	a, err = l.Admit(t.Context(), "k", 11, core.AdmitOptions{Ticket: true})
	assert.ErrorIs(t, err, core.ErrCostTooHigh)
	assert.Zero(t, a)
}
