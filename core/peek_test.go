package core_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestRefundAtTheStartOfAnOutageChargesAWaiterOnce(t *testing.T) {
	quota := core.FixedWindow(10, time.Hour)
	for _, here := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l, giver := limiterIn(store, quota), limiterIn(store.memory, quota)
			if here {
				giver = l
			}
			ticket := ticketFor(t, giver, 10)
			time.AfterFunc(500*time.Millisecond, func() {
				store.loseReplies(io.EOF)
				_ = ticket.Settle(t.Context(), 0)
			})
			time.AfterFunc(4*time.Second, store.heal)
			timedWaitReserve(t, l)
			require.NoError(t, l.Flush(t.Context()))
			assert.EqualValues(t, 1, store.charged(t, quota), "refunded on this replica: %v", here)
		})
	}
}

func TestPollThatFindsNothingIsOneCall(t *testing.T) {
	quota := core.FixedWindow(1, time.Hour)
	for _, blocked := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			store := countingStore{newDistantStore(0), new(atomic.Int64)}
			other := limiterIn(store.memory, quota)
			if ticketFor(t, other, 1); blocked {
				require.NoError(t, other.Block(t.Context(), "k", time.Hour))
			}
			go func() { _, _ = limiterIn(store, quota).WaitN(t.Context(), "k", 0) }()
			synctest.Wait()
			before := store.calls.Load()
			idleFor(time.Second)
			assert.EqualValues(t, 1, store.calls.Load()-before, "blocked: %v", blocked)
		})
	}
}

func TestWaiterNoticesABlockThatAnotherReplicaLifts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := newDistantStore(0), core.FixedWindow(1, time.Hour)
		other := limiterIn(store, quota)
		require.NoError(t, other.Block(t.Context(), "k", time.Hour))
		time.AfterFunc(time.Second, func() { assert.NoError(t, other.Reset(t.Context(), "k")) })
		_, waited := timedWaitReserve(t, limiterIn(store, quota))
		assert.Less(t, waited, 2*time.Second)
	})
}

func TestWaiterForAPermitNoticesANewBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(0), core.InFlight(1))
		defer ticketFor(t, l, 1).Release()
		time.AfterFunc(time.Second, func() { assert.NoError(t, l.Block(t.Context(), "k", time.Hour)) })
		_, err := l.WaitReserve(contextFor(t, 1100*time.Millisecond), "k", 1)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "would outlast the deadline")
	})
}
