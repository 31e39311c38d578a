package core_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func admitRefundable(t *testing.T, l *core.Limiter, cost int64, withTicket bool) core.Admission {
	t.Helper()
	a, err := l.Admit(t.Context(), "k", cost, core.AdmitOptions{Refund: true, Ticket: withTicket, Wait: true})
	require.NoError(t, err)
	return a
}

func unitsUsed(t *testing.T, l *core.Limiter) (used []int64) {
	t.Helper()
	usage, err := l.Usage(t.Context(), "k")
	require.NoError(t, err)
	for _, u := range usage {
		used = append(used, u.Used)
	}
	return used
}

func TestRefundGivesQuotasBackOnceAndLeavesRatesSpent(t *testing.T) {
	for name, store := range map[string]func() core.Store{
		"in memory":        func() core.Store { return core.NewMemoryStore(core.MemoryConfig{Now: noon}) },
		"in another store": func() core.Store { return newFaultyStore() },
	} {
		for _, withTicket := range []bool{false, true} {
			l := limiterIn(store(),
				core.Daily(10, time.UTC), core.FixedWindow(10, time.Hour), core.SlidingWindow(10, 2*time.Hour).PerMember(),
				core.TokenBucket(10, 3*time.Hour).Shadow(), core.Monthly(10, time.UTC).PerRequest(), core.FixedWindow(10, time.Hour-time.Second),
			).Member("ada")
			admitRefundable(t, l, 2, withTicket)
			a := admitRefundable(t, l, 3, withTicket)
			assert.Equal(t, withTicket, a.Ticket != nil)
			a.Refund.Apply(cancelledContext(t))
			a.Refund.Apply(t.Context())
			assert.Equal(t, []int64{2, 2, 2, 2, 1, 5}, unitsUsed(t, l), name)
			if withTicket {
				require.NoError(t, a.Ticket.Settle(t.Context(), 4))
				assert.Equal(t, []int64{2, 2, 2, 2, 1, 6}, unitsUsed(t, l), "%s: Settle reaches only the rate", name)
			}
		}
	}
}

func TestOnlyARequestThatSpentAQuotaHasARefund(t *testing.T) {
	for _, withTicket := range []bool{false, true} {
		assert.Nil(t, admitRefundable(t, limiterOf(core.TokenBucket(1, time.Minute)), 1, withTicket).Refund)
		quota := limiterOf(core.Daily(2, time.UTC))
		unasked, err := quota.Admit(t.Context(), "k", 1, core.AdmitOptions{Ticket: withTicket})
		require.NoError(t, err)
		assert.Nil(t, unasked.Refund)
		assert.NotNil(t, admitRefundable(t, quota, 1, withTicket).Refund)
		refused := admitRefundable(t, quota, 1, withTicket)
		assert.Nil(t, refused.Refund)
		refused.Refund.Apply(t.Context())
		assert.Equal(t, []int64{2}, unitsUsed(t, quota))
	}
}

func TestRefundReachesNoLaterWindowAndWakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(1, time.Hour)}})
		old := admitRefundable(t, l, 1, false)
		time.Sleep(time.Hour)
		recent := admitRefundable(t, l, 1, false)
		old.Refund.Apply(t.Context())
		assert.Equal(t, []int64{1}, unitsUsed(t, l))

		start := time.Now()
		time.AfterFunc(time.Millisecond, func() { recent.Refund.Apply(context.Background()) })
		_, err := l.Wait(t.Context(), "k")
		require.NoError(t, err)
		assert.Equal(t, time.Millisecond, time.Since(start))
	})
}

func TestRefundInAnOutageIsWrittenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := failingOver(core.FailLocal, 1, core.Monthly(10, time.UTC), core.FixedWindow(10, time.Minute))
		before := admitRefundable(t, l, 3, false)
		store.fail(core.ErrUnavailable)
		during := admitRefundable(t, l, 2, false)
		admitRefundable(t, l, 1, false)
		before.Refund.Apply(t.Context())
		during.Refund.Apply(t.Context())
		store.heal()
		require.NoError(t, l.Flush(t.Context()))
		assert.Equal(t, []int64{1, 6}, unitsUsed(t, l))
	})
}
