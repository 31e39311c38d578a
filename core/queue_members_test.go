package core_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

// withAndWithoutMemberLimit runs test on a key's limit alone, and beside a member's limit that refuses nobody.
func withAndWithoutMemberLimit(t *testing.T, limit core.Limit, test func(*testing.T, *core.Limiter)) {
	for _, limits := range [][]core.Limit{{limit}, {limit, core.Daily(1e9, nil).PerMember()}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			inEachStore(t, func(t *testing.T, store core.Store) { test(t, limiterIn(store, limits...)) })
		})
	}
}

func TestMembersWhoAskAgainAtOnceTakeTurnsAtTheKeysPermit(t *testing.T) {
	withAndWithoutMemberLimit(t, core.InFlight(1), func(t *testing.T, l *core.Limiter) {
		ctx, members, served := contextFor(t, 10*time.Second), []string{"ada", "", "bob", "cy"}, make([]int, 4)
		crowd(len(members), func(i int) {
			member := l.Member(members[i])
			for ticket, err := member.WaitReserve(ctx, "k", 1); err == nil; ticket, err = member.WaitReserve(ctx, "k", 1) {
				served[i]++
				time.Sleep(103 * time.Millisecond)
				ticket.Release()
			}
		})
		assert.GreaterOrEqual(t, slices.Min(served), 22, "%v", served)
	})
}

func TestCostlyMemberDoesNotStarve(t *testing.T) {
	for _, costly := range []string{"ada", ""} {
		withAndWithoutMemberLimit(t, core.TokenBucket(90_000, time.Minute), func(t *testing.T, l *core.Limiter) {
			decide(t, l, "k", 90_000)
			ctx, stop := context.WithTimeout(t.Context(), time.Hour)
			crowd(9, func(i int) {
				if i == 0 {
					defer stop()
					time.Sleep(10 * time.Second)
					waited, err := timedWait(ctx, l.Member(costly), 10_000)
					assert.NoError(t, err)
					assert.Less(t, waited, 10*time.Second)
				}
				for i > 0 && ctx.Err() == nil {
					_, _ = l.Member(fmt.Sprint(i)).WaitN(ctx, "k", 500)
					time.Sleep(2 * time.Second)
				}
			})
			stop()
		})
	}
}

func TestMiddlewareTakesNoPermitFromAnotherMemberWhoWaitedLonger(t *testing.T) {
	withAndWithoutMemberLimit(t, core.InFlight(1), func(t *testing.T, l *core.Limiter) {
		running, waiting := ticketFor(t, l, 1), enqueue(t, l.Member("ada"), 1)
		idleFor(10 * time.Millisecond)
		running.Release()
		admission, err := l.Member("bob").Admit(t.Context(), "k", 1, core.AdmitOptions{})
		assert.NoError(t, err)
		assert.False(t, admission.Allowed)
		<-waiting.done
		waiting.ticket.Release()
	})
}

func TestOneMembersOwnWaitTurnsNoOtherAway(t *testing.T) {
	for name, c := range map[string]struct {
		limits []core.Limit
		block  time.Duration
	}{
		"a quota, while the key is blocked": {[]core.Limit{core.FixedWindow(40, time.Hour).PerMember()}, 2 * time.Second},
		"a leaky bucket's queue":            {[]core.Limit{core.TokenBucket(40, time.Second), core.LeakyBucket(1, time.Second).WithBurst(100).PerMember()}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inEachStore(t, func(t *testing.T, store core.Store) {
				l := limiterIn(store, c.limits...)
				decide(t, l.Member("ada"), "k", 40)
				if c.block > 0 {
					assert.NoError(t, l.Block(t.Context(), "k", c.block))
				}
				defer enqueue(t, l.Member("ada"), 1).leave()
				idleFor(5 * time.Millisecond)
				waited, err := timedWait(contextFor(t, 10*time.Second), l.Member("bob"), 1)
				assert.NoError(t, err)
				assert.InDelta(t, c.block, waited, float64(50*time.Millisecond))
			})
		})
	}
}

func TestOneMembersCountersSayNothingOfAnothersCost(t *testing.T) {
	inEachStore(t, func(t *testing.T, store core.Store) {
		l := limiterIn(store, core.TokenBucket(10, time.Second), core.Daily(11, nil).PerMember())
		decide(t, l.Member("ada"), "k", 10)
		defer enqueue(t, l.Member("ada"), 1).leave()
		idleFor(5 * time.Millisecond)
		_, err := timedWait(contextFor(t, time.Second), l.Member("bob"), 5)
		assert.NoError(t, err)
	})
}

func TestMemberWhoLackedItsOwnRateTooGetsTheKeysNextPermit(t *testing.T) {
	inEachStore(t, func(t *testing.T, store core.Store) {
		l := limiterIn(store, core.InFlight(1), core.FixedWindow(1, 500*time.Millisecond).PerMember())
		ticketFor(t, l.Member("ada"), 1).Release()
		time.AfterFunc(700*time.Millisecond, ticketFor(t, l.Member("bob"), 1).Release)
		ctx := contextFor(t, 10*time.Second)
		crowd(4, func(i int) {
			if i == 0 {
				ticket, waited := timedWaitReserve(t, l.Member("ada"))
				ticket.Release()
				assert.InDelta(t, 700*time.Millisecond, waited, float64(5*time.Millisecond))
			}
			for time.Sleep(10 * time.Millisecond); i > 0 && ctx.Err() == nil; {
				ticket, _ := l.Member(fmt.Sprint(i)).WaitReserve(ctx, "k", 1)
				time.Sleep(703 * time.Millisecond)
				ticket.Release()
			}
		})
	})
}

func TestMembersSecondCallerLearnsOfTheKeysWaitAtOnce(t *testing.T) {
	for _, pause := range []time.Duration{5 * time.Millisecond, 0} { // With none, a distant store has not yet refused the first.
		withAndWithoutMemberLimit(t, core.FixedWindow(1, time.Hour), func(t *testing.T, l *core.Limiter) {
			decide(t, l, "k", 1)
			for _, member := range []string{"bob", "ada"} {
				defer enqueue(t, l.Member(member), 1).leave()
				idleFor(pause)
			}
			start := time.Now()
			d, err := l.Member("ada").Wait(contextFor(t, 30*time.Second), "k")
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.LessOrEqual(t, time.Since(start), max(time.Millisecond-pause, 0))
			assert.InDelta(t, time.Hour, d.RetryAfter, float64(time.Second))
		})
	}
}

func TestMemberIsNotTurnedAwayForAWaitThatAnothersRefundHasEnded(t *testing.T) {
	withAndWithoutMemberLimit(t, core.FixedWindow(10, time.Hour), func(t *testing.T, l *core.Limiter) {
		ticket, first := ticketFor(t, l.Member("bob"), 10), enqueue(t, l.Member("ada"), 1)
		idleFor(5 * time.Millisecond)
		assert.NoError(t, ticket.Settle(t.Context(), 0))
		_, err := l.Member("ada").Wait(contextFor(t, time.Minute), "k")
		assert.NoError(t, err)
		<-first.done
	})
}

func TestMemberThatGivesUpTurnsNoCheaperOneAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(2*time.Millisecond), core.TokenBucket(60, time.Minute), core.LeakyBucket(30, time.Minute).WithBurst(200).PerMember())
		decide(t, l.Member("ada"), "k", 40) // She would wait for 30 s for the key's units, but has a Delay of 80 s.
		go func() { _, _ = l.Member("ada").WaitN(contextFor(t, 70*time.Second), "k", 50) }()
		synctest.Wait()
		_, err := l.Member("bob").Wait(contextFor(t, 10*time.Second), "k")
		assert.NoError(t, err)
	})
}

func TestMembersBacklogDoesNotPassATurnThatAnotherHasBooked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterIn(newDistantStore(time.Millisecond), core.LeakyBucket(10, time.Second), core.TokenBucket(10, time.Second).WithBurst(20).PerMember())
		crowd(200, func(i int) {
			if i > 0 {
				_, _ = l.Member("ada").Wait(t.Context(), "k")
				return
			}
			time.Sleep(1050 * time.Millisecond)
			waited, err := timedWait(t.Context(), l.Member("bob"), 1)
			assert.NoError(t, err)
			assert.Less(t, waited, 2100*time.Millisecond, "only her burst is ahead")
		})
	})
}

func TestCrowdOfMembersGoesOnTogetherButNotAllAtOnce(t *testing.T) {
	// A member that its own limit refuses holds up the others no more than one that is admitted.
	for _, used := range []int64{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			const lag = 10 * time.Millisecond
			store, limits := newDistantStore(lag), []core.Limit{core.FixedWindow(1e6, time.Hour), core.Daily(1, nil).PerMember()}
			l := limiterIn(store, limits...)
			took := crowd(1+4*256, func(i int) {
				decide(t, limiterIn(store.memory, limits...).Member(fmt.Sprint(i)), "k", used)
				_, err := l.Member(fmt.Sprint(i)).Wait(contextFor(t, time.Minute), "k")
				assert.Equal(t, used == 0, err == nil)
			})
			assert.Equal(t, 5*lag, took, "one asks, and then 256 at a time")
		})
	}
}

func TestMemberIsNotTurnedAwayByACostlyOneWhoCameLater(t *testing.T) {
	inEachStore(t, func(t *testing.T, store core.Store) {
		l := limiterIn(store, core.TokenBucket(60, time.Minute), core.FixedWindow(1, 2*time.Second).PerRequest().PerMember())
		decide(t, l.Member("ada"), "k", 59)
		time.AfterFunc(time.Second, func() { _, _ = l.Member("bob").WaitN(t.Context(), "k", 60) })
		_, err := l.Member("ada").Wait(contextFor(t, 5*time.Second), "k")
		assert.NoError(t, err)
	})
}
