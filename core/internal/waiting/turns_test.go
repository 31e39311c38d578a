package waiting

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// book is the reply of a bucket of 1 unit a second, which gives units from a second of the bubble on.
func book(ctx context.Context, ts *Turns, second, units int64) *Turn {
	delay := time.Until(time.Date(2000, time.January, 1, 0, 0, int(second), 0, time.UTC))
	return ts.Book(ctx, ID{Key: "k"}, Pace{1, time.Second}, Booked{time.Now().UnixMicro(), delay, units, algorithm.Mark{second + units}})
}

func keep(_ int64, mark algorithm.Mark) algorithm.Mark { return mark }

func take(units int64, mark algorithm.Mark) algorithm.Mark { return algorithm.Mark{mark[0] - units} }

// seconds waits for the turns, and returns the second at which each came.
func seconds(t *testing.T, turns ...*Turn) []int {
	came := make([]int, len(turns))
	var wg sync.WaitGroup
	for i, turn := range turns {
		wg.Go(func() {
			_, err := turn.Wait(keep)
			assert.NoError(t, err)
			came[i] = time.Now().Second()
		})
	}
	wg.Wait()
	return came
}

func TestWorkedExampleOfTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx := t.Context()
		a, b, c := book(ctx, &ts, 1, 1), book(ctx, &ts, 2, 1), book(ctx, &ts, 3, 1)
		a.Leave(take)
		assert.False(t, ts.HasSpares())
		b.Leave(keep)
		require.True(t, ts.HasSpares())
		d := ts.Claim(ctx, ID{Key: "k"}, 1, time.Minute)
		assert.Nil(t, ts.Claim(ctx, ID{Key: "k"}, 1, time.Minute))
		assert.Equal(t, []int{1, 2, 4}, seconds(t, c, d, book(ctx, &ts, 4, 1)))
	})
}

func TestRepliesThatOvertakeEachOtherKeepTheirTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx := t.Context()
		assert.Equal(t, []int{1, 6, 4, 2}, seconds(t, book(ctx, &ts, 1, 1), book(ctx, &ts, 6, 1), book(ctx, &ts, 4, 2), book(ctx, &ts, 2, 2)))
	})
}

func TestLateReplyDoesNotPushOutOneWhoHasMovedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx := t.Context()
		a, b := book(ctx, &ts, 1, 2), book(ctx, &ts, 6, 2)
		a.Leave(take)
		c := book(ctx, &ts, 9, 1)
		assert.Equal(t, []int{1, 9, 4}, seconds(t, b, c, book(ctx, &ts, 4, 1)))
	})
}

func TestBookingThatWouldSplitAnothersTurnWaitsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx := t.Context()
		a, b, c := book(ctx, &ts, 1, 3), book(ctx, &ts, 4, 1), book(ctx, &ts, 5, 4)
		a.Leave(take)
		b.Leave(take)
		assert.Equal(t, []int{1, 2}, seconds(t, c, book(ctx, &ts, 2, 1)), "as after a Reset on another replica")
	})
}

func TestCostlyCallerTakesNoTurnThatHasAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx := t.Context()
		a, b, c := book(ctx, &ts, 1, 1), book(ctx, &ts, 3, 1), book(ctx, &ts, 5, 2)
		a.Leave(keep)
		b.Leave(keep)
		assert.Equal(t, []int{5}, seconds(t, c))
	})
}

func TestTurnPassesOverACallerWhoseContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		book(ctx, &ts, 1, 1)
		assert.Equal(t, []int{1}, seconds(t, book(t.Context(), &ts, 2, 1)))
	})
}

func TestSpareTurnLapsesAndNothingIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		ctx, refunds := t.Context(), 0
		counted := func(units int64, mark algorithm.Mark) algorithm.Mark {
			refunds++
			return keep(units, mark)
		}
		a := book(ctx, &ts, 1, 1)
		book(ctx, &ts, 2, 1).Leave(counted)
		for range 100 {
			ts.Claim(ctx, ID{Key: "k"}, 1, time.Minute).Leave(counted)
		}
		assert.Equal(t, 1, refunds, "the store is asked once about a turn")
		assert.LessOrEqual(t, len(a.queue.turns), 2)

		time.Sleep(2*time.Second + time.Microsecond)
		synctest.Wait()
		assert.False(t, ts.HasSpares())
		ts.mu.Lock()
		defer ts.mu.Unlock()
		assert.Nil(t, ts.index.queues)
	})
}
