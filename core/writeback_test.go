package core_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

func flush(t *testing.T, store *faultyStore, l *core.Limiter) {
	t.Helper()
	store.heal()
	require.NoError(t, l.Flush(t.Context()))
}

// withStats returns a limiter, and a function that reads its figures.
func withStats(t *testing.T, cfg core.Config) (*core.Limiter, func() core.FallbackStats) {
	var stats func() core.FallbackStats
	cfg.Name, cfg.Observe = "test", func(_ context.Context, e core.Event) {
		if read := e.NewFallback(); read != nil {
			assert.Nil(t, stats, "only the first Event has it")
			stats = read
		}
	}
	return core.MustNew(cfg), func() core.FallbackStats { return stats() }
}

func TestSecondOutageCountsTheFirstOnesUnitsOnce(t *testing.T) {
	underEveryKind(t, 900, 360*24*time.Hour, func(t *testing.T, limit core.Limit) {
		for _, limit := range []core.Limit{limit, limit.PerMember()} {
			for name, between := range map[string]func(*testing.T, *core.Limiter){
				"nothing":                         func(*testing.T, *core.Limiter) {},
				"an answer before the write-back": func(t *testing.T, l *core.Limiter) { decide(t, l, "k", 0) },
				"the write-back":                  func(*testing.T, *core.Limiter) { time.Sleep(time.Second) },
				"the write-back, and an answer": func(t *testing.T, l *core.Limiter) {
					time.Sleep(time.Second)
					require.EqualValues(t, 600, unitsLeft(t, l, "k"))
				},
			} {
				synctest.Test(t, func(t *testing.T) {
					store := newDistantStore(0)
					l := limiterIn(store, limit).Member("ada")
					decide(t, l, "k", 100)
					store.fail(errNotSent)
					require.Equal(t, 200, admittedOf(t, l, "k", 200))
					store.heal()
					between(t, l)
					store.fail(errNotSent)
					assert.Equal(t, 600, admittedOf(t, l, "k", 1000), "%v, with %s in between", limit, name)
					flush(t, store.faultyStore, l)
					usage, err := l.Usage(t.Context(), "k")
					require.NoError(t, err)
					assert.EqualValues(t, 900, usage[0].Used)
				})
			}
		}
	})
}

func TestOutagesWithoutAnAnswerInBetweenShareOnePart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := replicaOf(3, store, core.Monthly(900, nil))
		for _, want := range []int{200, 100, 0} {
			store.fail(errNotSent)
			assert.Equal(t, want, admittedOf(t, l, "k", 200))
			flush(t, store.faultyStore, l)
		}
	})
}

func TestEverySettleOfAnOutageComesToItsLastCost(t *testing.T) {
	underEveryKind(t, 1000, 360*24*time.Hour, func(t *testing.T, limit core.Limit) {
		// Each of a ticket's three steps comes in an outage or not, and an outage may end between any two.
		for _, costs := range [][]int64{{100, 700, 700}, {100, 30, 0}, {100, 700, 30}, {100, 30, 700}, {0, 50, 20}} {
			for outages := range 1 << 5 {
				synctest.Test(t, func(t *testing.T) {
					store := newDistantStore(time.Millisecond)
					l := limiterIn(store, limit)
					decide(t, l, "k", 50) // so that too large a refund would show
					var ticket *core.Ticket
					for i, cost := range costs {
						if i > 0 && outages>>(2+i)&1 == 1 {
							flush(t, store.faultyStore, l)
						}
						if store.heal(); outages>>i&1 == 1 {
							store.fail(errNotSent)
						}
						if i == 0 {
							ticket = ticketFor(t, l, cost)
						} else {
							require.NoError(t, ticket.Settle(t.Context(), cost))
						}
					}
					flush(t, store.faultyStore, l)
					if used := store.charged(t, limit); l.Rules()[0].Kind == core.KindLeaky { // Only the last in its queue can leave.
						assert.GreaterOrEqual(t, used, 50+costs[2], "costs %v, outages %05b", costs, outages)
					} else {
						assert.Equal(t, 50+costs[2], used, "costs %v, outages %05b", costs, outages)
					}
				})
			}
		}
	})
}

func TestRefundInAnOutageFreesItsUnitsAtOnce(t *testing.T) {
	for _, limit := range []core.Limit{core.Monthly(100, nil), core.FixedWindow(100, time.Hour), core.SlidingWindow(100, time.Hour), core.TokenBucket(100, time.Hour)} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := limiterIn(store, limit)
			ticket := ticketFor(t, l, 100)
			store.fail(errNotSent)
			time.AfterFunc(time.Second, func() { assert.NoError(t, ticket.Settle(t.Context(), 10)) })
			_, waited := timedWaitReserve(t, l)
			assert.Equal(t, time.Second, waited, limit)
			assert.Equal(t, 89, admittedOf(t, l, "k", 100), limit)
		})
	}
}

func TestLateRefundAddsToNoBurstWhicheverStepsComeInAnOutage(t *testing.T) {
	for _, replicas := range []int64{1, 2} {
		for outages := range 1 << 4 {
			if replicas > 1 && outages != 1<<4-1 { // Otherwise the store and a replica's part have different sums.
				continue
			}
			synctest.Test(t, func(t *testing.T) {
				store := newDistantStore(0)
				l := replicaOf(int(replicas), store, core.TokenBucket(100*replicas, 100*time.Second))
				step := func(i int) {
					if store.heal(); outages>>i&1 == 1 {
						store.fail(errNotSent)
					} else {
						require.NoError(t, l.Flush(t.Context()))
					}
				}
				step(0)
				ticket := ticketFor(t, l, 100)
				step(3)
				require.NoError(t, ticket.Settle(t.Context(), 90))
				if replicas == 1 { // before the debts lapse
					flush(t, store.faultyStore, l)
				}
				time.Sleep(70 * time.Second)
				step(1)
				require.True(t, decide(t, l, "k", 80).Allowed)
				step(2)
				require.NoError(t, ticket.Settle(t.Context(), 0))
				assert.Equal(t, 20, admittedOf(t, l, "k", 100), "%d replicas, outages %04b", replicas, outages)
			})
		}
	}
}

func TestLateRefundOfALoanDoesNotFreeWhatWasWrittenBackWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.TokenBucket(100, 100*time.Second))
		store.fail(errNotSent)
		ticket := ticketFor(t, l, 100)
		for range 120 {
			time.Sleep(time.Second)
			require.True(t, decide(t, l, "k", 1).Allowed)
		}
		flush(t, store.faultyStore, l)
		admittedOf(t, l, "k", 100)
		require.NoError(t, ticket.Settle(t.Context(), 0))
		assert.Zero(t, admittedOf(t, l, "k", 100))
	})
}

func TestEachOfSeveralRefundsInAnOutageFreesItsUnits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.TokenBucket(100, 100*time.Second))
		ticket := ticketFor(t, l, 100)
		store.fail(errNotSent)
		time.Sleep(10 * time.Second)
		require.NoError(t, ticket.Settle(t.Context(), 80))
		require.NoError(t, ticket.Settle(t.Context(), 60))
		assert.Equal(t, 50, admittedOf(t, l, "k", 100))
		flush(t, store.faultyStore, l)
	})
}

func TestRefundInAnOutageDoesNotStallTheRefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.TokenBucket(100, 100*time.Second))
		ticket := ticketFor(t, l, 50)
		store.fail(errNotSent)
		decide(t, l, "k", 50)
		require.NoError(t, ticket.Settle(t.Context(), 0))
		for _, want := range []int64{50, 75, 100} {
			assert.Equal(t, want, decide(t, l, "k", 0).Remaining)
			time.Sleep(25 * time.Second)
		}
		flush(t, store.faultyStore, l)
	})
}

func TestRefundInAnOutageFreesNothingOfAFasterPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		slow := limiterIn(store, core.TokenBucket(100, 100*time.Second))
		fast, err := slow.Plan(core.TokenBucket(1000, 100*time.Second))
		require.NoError(t, err)
		ticket := ticketFor(t, slow, 100)
		decide(t, fast, "k", 0)
		time.Sleep(12 * time.Second)
		require.True(t, decide(t, fast, "k", 1000).Allowed)
		store.fail(errNotSent)
		require.NoError(t, ticket.Settle(t.Context(), 0))
		assert.Zero(t, admittedOf(t, fast, "k", 1000))
		flush(t, store.faultyStore, fast)
	})
}

func TestWriteBackReachesItsOwnWindowOrNone(t *testing.T) {
	for limit, lasts := range map[core.Limit]time.Duration{
		core.FixedWindow(100, time.Minute): time.Minute, core.Daily(100, nil): time.Minute,
		core.SlidingWindow(100, time.Hour): time.Minute, core.TokenBucket(1, 100*time.Hour).WithBurst(100): 100 * time.Minute,
	} {
		for _, ahead := range []time.Duration{0, -20 * time.Second, 20 * time.Second, 24 * time.Hour} {
			for _, answered := range []bool{true, false} {
				for back, want := range map[time.Duration]int64{lasts - 21*time.Second: 40, lasts + 21*time.Second: 0} {
					synctest.Test(t, func(t *testing.T) {
						time.Sleep(24*time.Hour - time.Minute - ahead%time.Hour) // It is a minute to the store's midnight.
						store := distantStore{&faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return time.Now().Add(ahead) }})}, 0}
						l := limiterIn(store, limit)
						if answered {
							unitsLeft(t, l, "k")
						}
						store.fail(errNotSent)
						decide(t, l, "k", 40)
						time.Sleep(back)
						flush(t, store.faultyStore, l)
						assert.Equal(t, want, store.charged(t, limit), "%v, back after %v, on a clock %v ahead that had answered: %v", limit, back, ahead, answered)
					})
				}
			}
		}
	}
}

func TestWriteBackDoesNotReachTheNextDayOnAClockThatIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := distantStore{&faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{Now: func() time.Time { return time.Now().Add(20 * time.Second) }})}, 0}
		l := limiterIn(store, core.Daily(100, nil))
		time.Sleep(24*time.Hour - time.Minute)
		store.fail(errNotSent)
		decide(t, l, "k", 40)
		time.Sleep(50 * time.Second)
		flush(t, store.faultyStore, l)
		assert.Zero(t, store.charged(t, core.Daily(100, nil)))
	})
}

func TestOutageAcrossARenewalWritesBackOnlyThePresentWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := newDistantStore(0), core.FixedWindow(100, time.Minute)
		l := limiterIn(store, quota)
		before := ticketFor(t, l, 50)
		store.fail(errNotSent)
		during := ticketFor(t, l, 40)
		time.Sleep(70 * time.Second)
		decide(t, l, "k", 7)
		require.NoError(t, before.Settle(t.Context(), 0))
		require.NoError(t, during.Settle(t.Context(), 0))
		assert.EqualValues(t, 93, decide(t, l, "k", 0).Remaining)
		time.Sleep(20 * time.Second)
		flush(t, store.faultyStore, l)
		usage, err := l.Usage(t.Context(), "k")
		require.NoError(t, err)
		assert.EqualValues(t, 7, usage[0].Used)
		assert.InDelta(t, 40*time.Second, usage[0].ResetAfter, float64(250*time.Millisecond), "the window opened in the outage")
	})
}

func TestResetCancelsWhatIsOwedOfItsOwnCounters(t *testing.T) {
	for member, want := range map[string][]int64{"": {0, 5, 0}, "ada": {12, 0, 7}} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := limiterIn(store, core.Daily(100, nil), core.Daily(100, nil).PerMember())
			store.fail(errNotSent)
			decide(t, l.Member("ada"), "k", 5)
			decide(t, l, "k", 7)
			require.ErrorIs(t, l.Reset(cancelledContext(t), "k"), context.Canceled)
			store.heal()
			require.NoError(t, l.Member(member).Reset(t.Context(), "k"))
			flush(t, store.faultyStore, l)
			ada, err := l.Member("ada").Usage(t.Context(), "k")
			require.NoError(t, err)
			nobody, err := l.Usage(t.Context(), "k")
			require.NoError(t, err)
			assert.Equal(t, want, []int64{ada[0].Used, ada[1].Used, nobody[1].Used}, "member %q", member)
		})
	}
}

func TestOnlyEnforcedAndShadowUnitsAreOwedAndNoPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l, stats := withStats(t, core.Config{Store: store, Limits: []core.Limit{
			core.Daily(10, nil), core.Monthly(6, nil).Shadow(), core.Weekly(100, nil).PerRequest(), core.InFlight(5),
		}})
		store.fail(errNotSent)
		for range 3 {
			ticket, err := l.Reserve(t.Context(), "k", 4)
			require.NoError(t, err)
			ticket.Release()
		}
		assert.Equal(t, core.FallbackStats{Replicas: 1, Owed: 8 + 4 + 2}, stats())
		flush(t, store.faultyStore, l)
		usage, err := l.Usage(t.Context(), "k")
		require.NoError(t, err)
		assert.Equal(t, []int64{8, 4, 2, 0}, []int64{usage[0].Used, usage[1].Used, usage[2].Used, usage[3].Used})
		assert.Zero(t, stats().Owed)
	})
}

func TestTurnThatIsGivenUpInAnOutageIsNotWrittenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, pace := newDistantStore(0), core.LeakyBucket(10, time.Hour).WithBurst(10)
		l := limiterIn(store, pace, core.Daily(100, nil))
		store.fail(errNotSent)
		decide(t, l, "k", 1)
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, leave)
		_, err := l.WaitN(ctx, "k", 5)
		require.ErrorIs(t, err, context.Canceled)
		flush(t, store.faultyStore, l)
		assert.Equal(t, []int64{1, 1}, []int64{store.charged(t, pace), store.charged(t, core.Daily(100, nil))})
	})
}

func TestWaiterWhoseTryWasInDoubtIsNotOwedWhenTheFallbackAdmitsItLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := newDistantStore(0), core.Daily(1000, nil)
		l := replicaOf(10, store, quota, core.TokenBucket(10, time.Minute))
		store.fail(errNotSent)
		decide(t, l, "k", 1)
		store.loseReplies(io.EOF)
		time.AfterFunc(time.Millisecond, func() { store.fail(errNotSent) })
		ticket, waited := timedWaitReserve(t, l)
		require.True(t, ticket.Decision().Degraded)
		assert.Equal(t, time.Minute, waited)
		flush(t, store.faultyStore, l)
		assert.EqualValues(t, 2, store.charged(t, quota))
	})
}

func TestWaitOutlastsAUsedUpPartUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := replicaOf(3, store, core.Monthly(90, nil))
		store.fail(errNotSent)
		decide(t, l, "k", 30)
		took := crowd(3, func(int) {
			waited, err := timedWait(contextFor(t, 300*time.Millisecond), l, 1)
			assert.Equal(t, context.DeadlineExceeded, err)
			assert.Equal(t, 300*time.Millisecond, waited)
		})
		time.AfterFunc(20*time.Second, store.heal)
		took += crowd(3, func(int) {
			_, err := timedWait(contextFor(t, time.Minute), l, 1)
			assert.NoError(t, err)
		})
		assert.InDelta(t, 20800*time.Millisecond, took, float64(500*time.Millisecond))
	})
}

func TestIdleLimiterSendsNothingOnceAllIsWrittenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := countingStore{newDistantStore(0), new(atomic.Int64)}
		l := limiterIn(store, core.Monthly(1000, nil))
		require.NoError(t, l.Flush(cancelledContext(t)), "nothing is owed")
		store.fail(errNotSent)
		admittedOf(t, l, "k", 1000)
		assert.EqualError(t, l.Flush(contextFor(t, time.Minute)), `sluice: limiter "test" has not written back all that it owes: context deadline exceeded`)
		store.heal()
		before := store.calls.Load()
		time.Sleep(time.Hour)
		assert.EqualValues(t, 2, store.calls.Load()-before, "one read, and one change")
	})
}

func TestOtherModesAndMemoryOweNothing(t *testing.T) {
	open, store := failingOver(core.FailOpen, 1, hourlyLimits(1)...)
	store.fail(errNotSent)
	for _, l := range []*core.Limiter{open, limiterOf(hourlyLimits(1)...)} {
		decide(t, l, "k", 1)
		assert.NoError(t, l.Flush(cancelledContext(t)))
	}
}

func TestDroppedDebtsAreCountedAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		store := newDistantStore(0)
		l, stats := withStats(t, core.Config{Store: store, Logger: slog.New(slog.NewTextHandler(&log, nil)), Limits: []core.Limit{core.Monthly(1000, nil)}})
		store.fail(errNotSent)
		decide(t, l, "k", 500)
		secret := strings.Repeat("secret", 1<<20/6)
		for i := range 100 {
			decide(t, l, secret+strconv.Itoa(i), 2)
		}
		got := stats()
		assert.EqualValues(t, 700, got.Owed+got.Dropped)
		assert.InDelta(t, 2*(100-60), got.Dropped, 2*4, "64 MiB hold about 60 such keys")
		assert.Equal(t, 1, strings.Count(log.String(), "being dropped"))
		assert.NotContains(t, log.String(), "secret")
		flush(t, store.faultyStore, l)
		assert.EqualValues(t, 500, unitsLeft(t, l, "k"))
	})
}

// countsReplicas reports a number of replicas beside each answer and each error.
type countsReplicas struct {
	distantStore
	replicas int
}

func (s *countsReplicas) Take(ctx context.Context, step core.Step) (core.Result, error) {
	result, err := s.distantStore.Take(ctx, step)
	result.Replicas = s.replicas
	return result, err
}

func TestStoresCountOfReplicasStandsUntilItGivesAnother(t *testing.T) {
	store := &countsReplicas{distantStore: newDistantStore(0)}
	l := replicaOf(2, store, core.FixedWindow(120, time.Hour))
	store.fail(io.EOF)
	for _, c := range []struct{ counted, part int }{{0, 60}, {4, 30}, {0, 30}, {3, 40}, {1, 60}} {
		store.replicas = c.counted
		assert.EqualValues(t, c.part, decide(t, l, "k", 0).Remaining, "%+v", c)
	}
}

// losesWrites answers reads, but carries out each Adjust without a reply.
type losesWrites struct{ distantStore }

func (s losesWrites) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	_, _ = s.distantStore.Adjust(ctx, step)
	return core.Result{}, io.EOF
}

func TestWriteBackWhoseReplyIsLostIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := losesWrites{newDistantStore(0)}, core.Monthly(1000, nil)
		l := limiterIn(store, quota)
		store.fail(errNotSent)
		decide(t, l, "k", 400)
		store.heal()
		time.Sleep(time.Minute)
		assert.EqualValues(t, 400, store.charged(t, quota))
	})
}

func TestUnitsLeaveTheFallbackOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(0)
		l := limiterIn(store, core.SlidingWindow(1000, time.Hour))
		store.fail(errNotSent)
		decide(t, l, "k", 300)
		time.Sleep(2 * time.Minute)
		decide(t, l, "k", 100)
		flush(t, store.faultyStore, l)
		for range 3 {
			require.EqualValues(t, 900, unitsLeft(t, l, "k"))
		}
		store.fail(errNotSent)
		assert.EqualValues(t, 600, decide(t, l, "k", 0).Remaining, "those that have lapsed stay")
	})
}

func TestKeyThatIsInUseIsWrittenBackBeforeABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := newDistantStore(0), core.Monthly(1000, nil)
		l := limiterIn(store, quota)
		store.fail(errNotSent)
		decide(t, l, "k", 400)
		for i := range 20_000 {
			decide(t, l, strconv.Itoa(i), 1)
		}
		time.Sleep(100 * time.Millisecond)
		store.heal()
		decide(t, l, "k", 1)
		synctest.Wait()
		assert.EqualValues(t, 401, store.charged(t, quota))
	})
}

func TestClientThatKeptToItsRateOwesABucketNextToNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, rate := newDistantStore(0), core.TokenBucket(3600, time.Hour).WithBurst(10).WithBan(time.Hour)
		l := limiterIn(store, rate)
		store.fail(errNotSent)
		for range 100 {
			time.Sleep(1100 * time.Millisecond)
			require.True(t, decide(t, l, "k", 1).Allowed)
		}
		decide(t, l, "k", 6)
		flush(t, store.faultyStore, l)
		assert.EqualValues(t, 7, store.charged(t, rate), "only what its last requests still have in use")
	})
}

func TestNewUnitsDoNotLapseWithOldOnes(t *testing.T) {
	for limit, want := range map[core.Limit]int64{core.SlidingWindow(1000, time.Hour): 900, core.TokenBucket(1, time.Hour).WithBurst(1000): 901} {
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := limiterIn(store, limit)
			store.fail(errNotSent)
			decide(t, l, "k", 1)
			time.Sleep(59 * time.Second)
			decide(t, l, "k", 900)
			time.Sleep(2 * time.Second)
			flush(t, store.faultyStore, l)
			assert.Equal(t, want, store.charged(t, limit), limit)
		})
	}
}

func TestTicketOfAnOutageThatIsOverIsSettledAtOnce(t *testing.T) {
	for _, cost := range []int64{10, 900} {
		synctest.Test(t, func(t *testing.T) {
			store, quota := newDistantStore(time.Millisecond), core.Monthly(100, nil)
			l := limiterIn(store, quota)
			store.fail(errNotSent)
			ticket := ticketFor(t, l, 100)
			flush(t, store.faultyStore, l)
			require.NoError(t, ticket.Settle(t.Context(), cost))
			assert.Equal(t, cost, store.charged(t, quota))
		})
	}
}

func TestRefundThatIsStillOwedBringsNoLongWaitAndNoBan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newDistantStore(time.Millisecond)
		l := limiterIn(store, core.Monthly(100, nil).WithBan(time.Hour))
		ticket := ticketFor(t, l, 100)
		store.fail(errNotSent)
		require.NoError(t, ticket.Settle(t.Context(), 10))
		time.Sleep(100 * time.Millisecond)
		store.heal()
		assert.Equal(t, core.Decision{Name: "month", Limit: 100, RetryAfter: time.Second, ResetAfter: time.Second}, decide(t, l, "k", 1))
		time.Sleep(time.Second)
		require.EqualValues(t, 10, store.charged(t, core.Monthly(100, nil)))
		store.fail(errNotSent)
		assert.Equal(t, 90, admittedOf(t, l, "k", 100))
	})
}

func TestAnswerFromBeforeAWriteBackDoesNotPassForHavingIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := overtakenLimiter(core.Monthly(1000, nil))
		store.fail(errNotSent)
		decide(t, l, "k", 900)
		idleFor(100 * time.Millisecond)
		store.heal()
		store.by = func() { require.NoError(t, l.Flush(t.Context())) }
		decide(t, l, "k", 1)
		store.fail(errNotSent)
		assert.Equal(t, 99, admittedOf(t, l, "k", 1000))
	})
}

// With one replica and no call in doubt, the fallback knows all that the store does not.
func TestPropertyLoneReplicaCountsExactlyThroughAnyOutages(t *testing.T) {
	const n, long = 1000, 360 * 24 * time.Hour
	op := rapid.Custom(func(t *rapid.T) fallbackOp {
		verb := rapid.SampledFrom([]string{"fail", "fail", "heal", "sleep", "reserve", "reserve", "settle", "settle", "usage"}).Draw(t, "verb")
		return fallbackOp{verb, rapid.Int64Range(0, 99).Draw(t, "n")}
	})
	degraded := 0
	seeded.Check(t, 1000, func(rt *rapid.T) {
		limits := []core.Limit{core.Monthly(n, nil), core.FixedWindow(n, long), core.SlidingWindow(n, long), core.TokenBucket(n, long).PerMember()}
		limit, ops := rapid.SampledFrom(limits).Draw(rt, "limit"), rapid.SliceOfN(op, 10, 40).Draw(rt, "ops")
		var got, want []int64
		synctest.Test(t, func(t *testing.T) {
			store := newDistantStore(0)
			l := limiterIn(store, limit, core.Daily(1e6, nil).PerRequest()).Member("ada")
			var tickets []*core.Ticket
			var costs []int64
			var sum int64
			for _, op := range ops {
				switch cost := op.N % 4 * 100; {
				case op.Verb == "fail":
					store.fail(errNotSent)
				case op.Verb == "heal":
					store.heal()
				case op.Verb == "sleep":
					time.Sleep(time.Duration(op.N) * 5 * time.Millisecond)
				case op.Verb == "usage":
					_, _ = l.Usage(t.Context(), "k")
				case op.Verb == "reserve":
					ticket, err := l.Reserve(t.Context(), "k", cost)
					require.NoError(t, err)
					if ticket.Decision().Allowed {
						tickets, costs, sum = append(tickets, ticket), append(costs, cost), sum+cost
					}
					if ticket.Decision().Degraded {
						got, want = append(got, ticket.Decision().Remaining), append(want, max(n-sum, 0))
					}
				case len(tickets) > 0:
					i := int(op.N/4) % len(tickets)
					require.NoError(t, tickets[i].Settle(t.Context(), cost))
					sum, costs[i] = sum+cost-costs[i], cost
				}
				synctest.Wait()
			}
			flush(t, store.faultyStore, l)
			usage, err := l.Usage(t.Context(), "k")
			require.NoError(t, err)
			got, want = append(got, usage[0].Used), append(want, sum)
		})
		require.Equal(rt, want, got)
		degraded += len(got) - 1
	})
	assert.Greater(t, degraded, 1000)
}

func TestUnitsThatHaveRefilledSinceTheirWriteBackWipeNoLaterDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, rate := newDistantStore(0), core.TokenBucket(3600, time.Hour).WithBurst(1000)
		l := limiterIn(store, rate)
		store.fail(errNotSent)
		decide(t, l, "k", 900)
		flush(t, store.faultyStore, l)
		time.Sleep(800 * time.Second)
		store.fail(errNotSent)
		decide(t, l, "k", 800)
		time.Sleep(100 * time.Millisecond)
		store.heal()
		decide(t, l, "k", 0)
		flush(t, store.faultyStore, l)
		assert.EqualValues(t, 900, store.charged(t, rate))
	})
}

func TestAnswerThatOverlapsTheWriteBackOfARefundCountsItOnce(t *testing.T) {
	for _, refundIsFirst := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			l, store := overtakenLimiter(core.Monthly(1000, nil))
			ticket := ticketFor(t, l, 1000)
			store.fail(errNotSent)
			require.NoError(t, ticket.Settle(t.Context(), 500))
			idleFor(100 * time.Millisecond)
			store.heal()
			if refundIsFirst {
				store.by = func() { store.by = func() { decide(t, l, "k", 0) } } // The write-back reads, and then writes.
				require.NoError(t, l.Flush(t.Context()))
			} else {
				store.by = func() { require.NoError(t, l.Flush(t.Context())) }
				decide(t, l, "k", 0)
			}
			store.fail(errNotSent)
			assert.Equal(t, 500, admittedOf(t, l, "k", 1000), "the refund came first: %v", refundIsFirst)
		})
	}
}

// rejectsWrites answers reads while it is full, as Redis does.
type rejectsWrites struct {
	distantStore
	full *atomic.Bool
}

func (s rejectsWrites) Take(ctx context.Context, step core.Step) (core.Result, error) {
	if s.full.Load() {
		return core.Result{}, errNotSent
	}
	return s.distantStore.Take(ctx, step)
}

func (s rejectsWrites) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	if s.full.Load() {
		time.Sleep(5 * time.Millisecond)
		return core.Result{}, errNotSent
	}
	return s.distantStore.Adjust(ctx, step)
}

func TestRejectedWriteBacksLeaveABucketOneDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, rate := rejectsWrites{newDistantStore(time.Millisecond), new(atomic.Bool)}, core.TokenBucket(36000, time.Hour).WithBurst(20)
		l := limiterIn(store, rate)
		store.full.Store(true)
		for range 500 {
			time.Sleep(103 * time.Millisecond)
			require.True(t, decide(t, l, "k", 1).Allowed)
		}
		decide(t, l, "k", 9)
		store.full.Store(false)
		flush(t, store.faultyStore, l)
		assert.InDelta(t, 9, store.charged(t, rate), 1)
	})
}

func TestPressingKeyIsRefusedForTwoSecondsOfARecoveryThoughItsTicketsAreSettled(t *testing.T) {
	for _, limit := range []core.Limit{core.Monthly(900, nil), core.SlidingWindow(900, time.Hour), core.TokenBucket(900, 24*time.Hour).PerMember()} {
		synctest.Test(t, func(t *testing.T) {
			store := &countsReplicas{newDistantStore(0), 3}
			l := limiterIn(store, limit)
			store.fail(errNotSent)
			ticket := ticketFor(t, l, 10)
			require.Equal(t, 290, admittedOf(t, l, "k", 400))
			synctest.Wait()
			store.heal()
			time.AfterFunc(time.Second, func() { assert.NoError(t, ticket.Settle(t.Context(), 11)) })
			start := time.Now()
			for !decide(t, l, "k", 1).Allowed {
				time.Sleep(10 * time.Millisecond)
			}
			assert.Equal(t, 2250*time.Millisecond, time.Since(start), "%v, which is written back after 250 ms", limit)
		})
	}
}

func TestPressingKeysCheaperRequestGoesToTheStoreAndIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, quota := &countsReplicas{newDistantStore(0), 3}, core.Monthly(900, nil)
		l := limiterIn(store, quota)
		store.fail(errNotSent)
		require.True(t, decide(t, l, "k", 290).Allowed)
		require.False(t, decide(t, l, "k", 20).Allowed)
		store.heal()
		assert.False(t, decide(t, l, "k", 5).Degraded)
		flush(t, store.faultyStore, l)
		assert.EqualValues(t, 295, store.charged(t, quota))
	})
}
