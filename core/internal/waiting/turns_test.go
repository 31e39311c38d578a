package waiting

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

// book is the reply of a bucket of 1 unit a second, which gives units from a second of the bubble on.
func book(ctx context.Context, ts *Turns, second, units int64) *Turn {
	delay := time.Until(time.Date(2000, time.January, 1, 0, 0, int(second), 0, time.UTC))
	return ts.Book(ctx, ID{Key: "k"}, Pace{1, time.Second}, Booked{End: (second + units) * 1e6, Delay: delay, Units: units, Mark: algorithm.Mark{second + units}})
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

func TestThoseWhoAskedTogetherGoInOrderOfArrival(t *testing.T) {
	// The store has put them in reverse. The last to arrive may have a deadline that the last turn would miss.
	for _, patience := range []time.Duration{time.Hour, 2500 * time.Millisecond} {
		for _, replies := range [][]int64{{3, 2, 1}, {1, 2, 3}, {1, 3, 2}} {
			synctest.Test(t, func(t *testing.T) {
				var ts Turns
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				turns, contexts := make([]*Turn, 3), []context.Context{t.Context(), t.Context(), ctx}
				for _, second := range replies {
					i := 3 - second
					booked := Booked{End: (second + 1) * 1e6, Delay: time.Duration(second) * time.Second, Units: 1, Asked: Asked{Arrival: uint64(i + 1)}}
					turns[i] = ts.Book(contexts[i], ID{Key: "k"}, Pace{1, time.Second}, booked)
				}
				if got := seconds(t, turns...); patience == time.Hour {
					assert.Equal(t, []int{1, 2, 3}, got, "replies in the order %v", replies)
				} else {
					assert.Less(t, got[0], got[1], "replies in the order %v", replies)
					assert.Less(t, got[2], 3, "replies in the order %v", replies)
				}
			})
		}
	}
}

func TestUnequalTurnsKeepTheStoresOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts Turns
		cheap := ts.Book(t.Context(), ID{Key: "k"}, Pace{1, time.Second}, Booked{End: 2e6, Delay: time.Second, Units: 1, Asked: Asked{Arrival: 2}})
		costly := ts.Book(t.Context(), ID{Key: "k"}, Pace{1, time.Second}, Booked{End: 5e6, Delay: 3 * time.Second, Units: 2, Asked: Asked{Arrival: 1}})
		assert.Equal(t, []int{1, 3}, seconds(t, cheap, costly), "the other way round, the cheap one would have no turn")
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
		ts.mu.Lock()
		assert.LessOrEqual(t, len(a.queue.turns), 2)
		ts.mu.Unlock()

		time.Sleep(2*time.Second + time.Microsecond)
		synctest.Wait()
		assert.False(t, ts.HasSpares())
		ts.mu.Lock()
		defer ts.mu.Unlock()
		assert.Nil(t, ts.index.queues)
	})
}

func TestQuickReplyCorrectsTheTimesOfSlowOnes(t *testing.T) {
	// The second of three replies is on time, and the others are 5 s late.
	for _, order := range [][]int64{{1, 2, 3}, {2, 1, 3}, {3, 1, 2}} {
		synctest.Test(t, func(t *testing.T) {
			var ts Turns
			turns := make([]*Turn, 3)
			for _, second := range order {
				lag := map[int64]time.Duration{1: 5 * time.Second, 3: 5 * time.Second}[second]
				booked := Booked{End: (second + 1) * 1e6, Delay: time.Duration(second)*time.Second + lag, Units: 1}
				turns[second-1] = ts.Book(t.Context(), ID{Key: "k"}, Pace{1, time.Second}, booked)
			}
			assert.Equal(t, []int{1, 2, 8}, seconds(t, turns...), "in the order %v", order)
		})
	}
}

func TestPropertyShortcutsFindWhereTheLastTurnEnds(t *testing.T) {
	type event struct{ Kind, Units, Caller int64 }
	events := rapid.Custom(func(t *rapid.T) event {
		return event{rapid.Int64Range(0, 5).Draw(t, "kind"), rapid.Int64Range(1, 3).Draw(t, "units"), rapid.Int64Range(0, 30).Draw(t, "caller")}
	})
	seeded.Check(t, 500, func(rt *rapid.T) {
		script := rapid.SliceOfN(events, 30, 30).Draw(rt, "events")
		var want, got []position
		synctest.Test(t, func(t *testing.T) {
			var ts Turns
			end := int64(2)
			refund := func(units int64, mark algorithm.Mark) algorithm.Mark {
				if mark[0] != end {
					return mark
				}
				end -= units
				return take(units, mark)
			}
			turns := []*Turn{book(t.Context(), &ts, 1, 1)} // It stays, so that the queue does.
			for _, e := range script {
				switch i := e.Caller % int64(len(turns)); {
				case e.Kind == 0:
					end += e.Units // Another replica books.
				case e.Kind <= 2 && i > 0:
					turns[i].Leave(refund)
					synctest.Wait()
				default:
					turn := ts.Claim(t.Context(), ID{Key: "k"}, e.Units, time.Hour)
					if turn == nil {
						turn, end = book(t.Context(), &ts, end, e.Units), end+e.Units
					}
					turns = append(turns, turn)
				}
				ts.mu.Lock()
				q, last := turns[0].queue, position{}
				for _, turn := range q.turns {
					if turn.waits {
						_, last, _ = q.bookings.fit(last, turn.units)
					}
				}
				used, _ := q.used()
				ts.mu.Unlock()
				want, got = append(want, last), append(got, used)
			}
		})
		require.Equal(rt, want, got)
	})
}
