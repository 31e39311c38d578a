package core_test

import (
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// ticketFor reserves cost for the key "k".
func ticketFor(t *testing.T, l *core.Limiter, cost int64) *core.Ticket {
	t.Helper()
	return ticketOf(t, l, "k", cost)
}

func ticketOf(t *testing.T, l *core.Limiter, key string, cost int64) *core.Ticket {
	t.Helper()
	ticket, err := l.Reserve(t.Context(), key, cost)
	require.NoError(t, err)
	require.True(t, ticket.Decision().Allowed)
	return ticket
}

func TestNilTicket(t *testing.T) {
	ticket, err := limiterOf(hourlyLimits(1)...).Reserve(t.Context(), "k", 11)
	require.ErrorIs(t, err, core.ErrCostTooHigh)
	require.Nil(t, ticket)

	assert.Zero(t, ticket.Decision())
	assert.Empty(t, ticket.Key())
	assert.False(t, ticket.Settled())
	assert.ErrorContains(t, ticket.Settle(t.Context(), 1), "KeepTicket")
}

func TestTicketIsSettledByAValidCost(t *testing.T) {
	ticket := ticketFor(t, limiterOf(hourlyLimits(1)...), 3)
	assert.ErrorContains(t, ticket.Settle(t.Context(), -1), "cost is -1")
	assert.False(t, ticket.Settled())
	require.NoError(t, ticket.Settle(t.Context(), 3))
	assert.True(t, ticket.Settled())
}

func TestConcurrentSettlesCountOnceAfterTheRequestEnded(t *testing.T) {
	l := limiterIn(newFaultyStore(), hourlyLimits(1)...)
	ticket, ctx := ticketFor(t, l, 1), cancelledContext(t)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { assert.NoError(t, ticket.Settle(ctx, 4)) })
	}
	wg.Wait()
	assert.EqualValues(t, 6, unitsLeft(t, l, "k"))
}

func TestSettleAfterACallInDoubtSendsOnlyWhatTheStoreCertainlyLacks(t *testing.T) {
	underEveryKind(t, 100, time.Hour, func(t *testing.T, limit core.Limit) {
		synctest.Test(t, func(t *testing.T) {
			l, store := failingOver(core.FailLocal, 2, limit)
			remote := ticketFor(t, l, 10)
			store.fail(io.EOF)
			more, less := ticketFor(t, l, 10), ticketFor(t, l, 10)
			require.NoError(t, less.Settle(t.Context(), 3))
			assert.ErrorIs(t, remote.Settle(t.Context(), 20), core.ErrUnavailable)
			require.NoError(t, more.Settle(t.Context(), 12))
			assert.EqualValues(t, 90/2-10-3-12, decide(t, l, "k", 0).Remaining, "the fallback counts them all")

			store.heal()
			require.NoError(t, l.Flush(t.Context()))
			assert.EqualValues(t, 100-10-2, unitsLeft(t, l, "k"))
		})
	})
}

func TestSettleOfAnUncountedRequestDoesNothing(t *testing.T) {
	l, store := failingOver(core.FailOpen, 1, hourlyLimits(1)...)
	decide(t, l, "k", 5)
	store.fail(io.EOF)
	ticket := ticketFor(t, l, 2)
	store.heal()
	for _, cost := range []int64{0, 4} {
		require.NoError(t, ticket.Settle(t.Context(), cost))
		assert.EqualValues(t, 5, unitsLeft(t, l, "k"))
	}
}

func TestSettleRepeatsOnlyAChangeThatCannotHaveRun(t *testing.T) {
	for name, c := range map[string]struct {
		cut     func(*faultyStore)
		applied bool
	}{
		"never sent":   {func(s *faultyStore) { s.fail(fmt.Errorf("%w: no connection", core.ErrUnavailable)) }, true},
		"reply lost":   {func(s *faultyStore) { s.loseReplies(io.EOF) }, true},
		"request lost": {func(s *faultyStore) { s.fail(io.EOF) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			underEveryKind(t, 100, time.Hour, func(t *testing.T, limit core.Limit) {
				for _, cost := range []int64{4, 25} {
					l, store := failingOver(core.FailClosed, 1, limit)
					decide(t, l, "k", 20) // so that a second refund would show
					ticket := ticketFor(t, l, 10)

					c.cut(store)
					require.ErrorIs(t, ticket.Settle(t.Context(), cost), core.ErrUnavailable)
					store.heal()
					require.NoError(t, ticket.Settle(t.Context(), cost))

					want := int64(70)
					if c.applied {
						want = 80 - cost
					}
					assert.Equal(t, want, unitsLeft(t, l, "k"), "settled at %d", cost)
				}
			})
		})
	}
}

// Such a refund could be of units that other requests spent.
func TestSettleNeverRefundsAChargeThatMayNotHaveRun(t *testing.T) {
	underEveryKind(t, 100, time.Hour, func(t *testing.T, limit core.Limit) {
		l, store := failingOver(core.FailClosed, 1, limit)
		decide(t, l, "k", 50)
		ticket := ticketFor(t, l, 10)

		store.fail(io.EOF)
		require.ErrorIs(t, ticket.Settle(t.Context(), 40), core.ErrUnavailable)
		store.heal()
		require.NoError(t, ticket.Settle(t.Context(), 25))
		assert.EqualValues(t, 40, unitsLeft(t, l, "k"))
		require.NoError(t, ticket.Settle(t.Context(), 0))
		assert.EqualValues(t, 50, unitsLeft(t, l, "k"), "what was surely charged still comes back")
	})
}
