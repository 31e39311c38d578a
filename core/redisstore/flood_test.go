package redisstore_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestFloodGetsItsLimitAndHarmsNobody(t *testing.T) {
	simulateEveryMode(t, 5*ms, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(100, time.Hour))
		var other tally
		ask := func() {
			for i := range 5 {
				other.add(s.admit(strconv.Itoa(i), 1))
			}
		}
		go ask() // during the first burst
		stop := s.flood(t, 3000, "flooder")
		sim.assertFromDenyCache(5, func() {
			ask()
			assert.Equal(t, "100 admitted, 0 degraded, 0 failed", stop().String())
		})
		assert.Equal(t, "10 admitted, 0 degraded, 0 failed", other.String())
		assert.Empty(t, s.log.String())
	})
}

func TestBurstOfAUsedUpKeyIsRefused(t *testing.T) {
	simulateEveryMode(t, 5*ms, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(10, time.Hour))
		s.spend(t, "a", 10)
		var got tally
		together(5000, func(i int) { got.add(s.admit("a", int64(i%11))) })
		assert.Equal(t, "0 admitted, 0 degraded, 0 failed", got.String())
		assert.Less(t, sim.Scripts(), 1000)
		assert.Empty(t, s.log.String())
	})
}

func TestFloodOfAQuickBucketIsRefusedAndGetsItsRate(t *testing.T) {
	for _, c := range []struct {
		name  string
		lag   time.Duration
		limit core.Limit
	}{
		{"near", 5 * ms, core.TokenBucket(200, time.Second).WithBurst(50)},
		{"far", 50 * ms, core.TokenBucket(200, time.Second).WithBurst(50)},
		{"of a member", 5 * ms, core.TokenBucket(200, time.Second).WithBurst(50).PerMember()},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, c.lag, core.FailOpen, func(t *testing.T, sim simulation) {
				s, start := sim.serviceWith(redisstore.Config{Timeout: 20 * c.lag}, c.limit), time.Now()
				s.pace = ms / 10
				stop := s.flood(t, 500, "a")
				before := sim.Scripts()
				time.Sleep(time.Second)
				assert.Less(t, sim.Scripts()-before, 1000, "few more calls than there is room for should reach the server")
				got := stop()
				assert.Zero(t, got.degraded.Load()+got.failed.Load())
				assert.LessOrEqual(t, float64(got.admitted.Load()), 50+200*time.Since(start).Seconds())
				assert.Greater(t, got.admitted.Load(), int64(230))
			})
		})
	}
}

// The bucket is full again whenever a call reaches it, unless many come together.
func TestBacklogOfABucketThatRefillsWithinARoundTripDoesNotTimeOut(t *testing.T) {
	simulate(t, 10*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.TokenBucket(4000, time.Second).WithBurst(4))
		s.pace = ms / 10
		stop := s.flood(t, 300, "a")
		time.Sleep(500 * ms)
		got := stop()
		assert.Zero(t, got.degraded.Load()+got.failed.Load())
	})
}

// The backlog arrived before the reply that refuses it, and must not be told of an earlier time.
func TestCallThatWaitedIsRefusedAsOfTheReplyThatCameMeanwhile(t *testing.T) {
	simulate(t, 40*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1, time.Hour))
		together(1000, func(int) {
			a, err := s.admit("a", 1)
			assert.NoError(t, err)
			assert.LessOrEqual(t, a.RetryAfter, time.Hour)
		})
	})
}

func TestLateReplyDoesNotReadTheStepThatItsCallerHasBack(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(20, time.Hour))
		s.spend(t, "a", 10)
		together(32, func(int) { _, _ = s.admit("a", 20) })
		step := core.Step{Limiter: "api", Key: "a", Charges: []core.Charge{{Rule: s.Rules()[0], Cost: 1}}}
		ctx, cancel := context.WithTimeout(t.Context(), ms/4)
		defer cancel()
		_, err := s.store.Take(ctx, step)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		step.Charges[0].Cost = 10
		time.Sleep(2 * ms)
		s.spend(t, "a", 9)
	})
}

func TestDenyCacheAnswersAsTheServerWould(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		clock := testclock.New(time.UnixMicro(1700000000123456))
		limits := []core.Limit{core.TokenBucket(7, time.Hour), core.SlidingWindow(9, time.Minute), core.FixedWindow(50, time.Hour).Named("f")}
		s := sim.serviceWith(redisstore.Config{Now: clock.Now}, limits...)
		twin := s.on(strict(core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}), limits...))
		same := func(a, b *service, cost int64) core.Decision {
			want, _ := b.AllowN(t.Context(), "a", cost)
			got, err := a.AllowN(t.Context(), "a", cost)
			require.NoError(t, err)
			require.Equal(t, want, got)
			return got
		}
		same(s, twin, 7)
		stop := s.flood(t, 16, "a")
		sim.assertFromDenyCache(0, func() {
			for i := range int64(400) {
				clock.Advance(time.Second + 7*time.Microsecond)
				same(s, twin, i%8)
			}
		})
		require.Zero(t, stop().admitted.Load())

		// The key is still flooding.
		smaller, faster := core.TokenBucket(3, time.Hour), core.TokenBucket(8, time.Hour)
		same(s.plan(t, smaller), twin.plan(t, smaller), 2)
		same(s.plan(t, faster), twin.plan(t, faster), 5)
		clock.Advance(same(s, twin, 2).RetryAfter - time.Microsecond)
		assert.False(t, same(s, twin, 2).Allowed)
		clock.Advance(time.Microsecond)
		assert.True(t, same(s, twin, 2).Allowed)
	})
}

func TestDenyCacheGoesByTheServersClock(t *testing.T) {
	simulate(t, 4*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1, time.Second))
		s.spend(t, "a", 1)
		windowEnd := time.Now().Add(time.Second - 2*ms)
		s.flood(t, 16, "a")
		for time.Until(windowEnd) > 10*ms {
			asked := time.Now()
			a, err := s.admit("a", 1)
			require.NoError(t, err)
			require.WithinDuration(t, asked.Add(testredis.Skew), a.At, 2*ms)
			require.WithinRange(t, time.Now().Add(a.RetryAfter), windowEnd, windowEnd.Add(2*ms), "the wait is never too short")
			time.Sleep(7 * ms)
		}
		time.Sleep(time.Until(windowEnd) + 10*ms)
		assert.InDelta(t, time.Second, allow(t, s.Limiter, "a").RetryAfter, float64(15*ms), "the flood has had the next window's unit on time")
	})
}

func TestFloodOnOneLimiterIsNoneOnAnother(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		limits := []core.Limit{core.FixedWindow(10, time.Hour)}
		s := sim.service(limits...)
		s.flood(t, 16, "a")
		assert.EqualValues(t, 9, allow(t, core.MustNew(core.Config{Name: "other", Store: s.store, Limits: limits}), "a").Remaining)
	})
}

func TestGivingBackReachesAFloodingKey(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		for _, limit := range []core.Limit{
			core.FixedWindow(10, time.Hour), core.SlidingWindow(10, time.Hour), core.TokenBucket(10, time.Hour),
			core.LeakyBucket(10, time.Hour).WithBurst(10), core.Daily(10, nil).PerMember(),
		} {
			s := sim.service(limit)
			for name, giveBack := range map[string]func(*core.Ticket) error{
				"reset":  func(ticket *core.Ticket) error { return s.Reset(t.Context(), ticket.Key()) },
				"refund": func(ticket *core.Ticket) error { return ticket.Settle(t.Context(), 0) },
			} {
				ticket := s.spend(t, name, 10)
				s.flood(t, 16, name)()
				require.NoError(t, giveBack(ticket))
				assert.True(t, allow(t, s.Limiter, name).Allowed, "a %s on this replica applies at once to %v", name, limit)
			}
		}
	})
}

func TestResetOnAnotherReplica(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		stopped := redisstore.Config{Now: testclock.New(time.Now()).Now}
		s, other := sim.serviceWith(stopped, core.FixedWindow(10, time.Hour)), sim.serviceWith(stopped, core.FixedWindow(10, time.Hour))

		for range 60 {
			allow(t, s.Limiter, "one at a time")
		}
		require.NoError(t, other.Reset(t.Context(), "one at a time"))
		assert.True(t, allow(t, s.Limiter, "one at a time").Allowed, "it reaches a key that is not flooding at once")

		s.flood(t, 16, "has stopped flooding")()
		time.Sleep(200 * ms)
		allow(t, s.Limiter, "has stopped flooding")
		require.NoError(t, other.Reset(t.Context(), "has stopped flooding"))
		assert.True(t, allow(t, s.Limiter, "has stopped flooding").Allowed)

		stop := s.flood(t, 16, "flooder")
		require.NoError(t, other.Reset(t.Context(), "flooder"))
		time.Sleep(110 * ms)
		assert.EqualValues(t, 20, stop().admitted.Load(), "it reaches a flooding key, though the clock is stopped")
	})
}

func TestFloodingKeyStaysRefusedThroughAnOutage(t *testing.T) {
	simulateEveryMode(t, ms, func(t *testing.T, sim simulation) {
		clock := testclock.New(time.Now())
		s := sim.serviceWith(redisstore.Config{Now: clock.Now}, core.FixedWindow(10, time.Hour))
		stop := s.flood(t, 16, "a")
		sim.Kill()
		s.openBreaker(t)
		assert.Equal(t, "10 admitted, 0 degraded, 0 failed", stop().String())

		time.Sleep(30 * time.Second)
		a, err := s.admit("a", 1)
		require.NoError(t, err)
		assert.Equal(t, core.Decision{RetryAfter: time.Hour, Name: "1h", Limit: 10, ResetAfter: time.Hour}, a.Decision, "even after its calls die down")
		clock.Advance(time.Hour)
		a, err = s.admit("a", 1)
		assert.True(t, err != nil || a.Degraded, "once its wait is over, the mode decides")
	})
}

func TestFloodIsNotForgottenWhileItsCallersWaitForAFrozenServer(t *testing.T) {
	simulate(t, ms, core.FailOpen, func(t *testing.T, sim simulation) {
		for _, limit := range []core.Limit{core.FixedWindow(10, time.Hour), core.FixedWindow(10, time.Hour).PerMember()} {
			stop := sim.serviceWith(redisstore.Config{Timeout: time.Second}, limit).flood(t, 4, "a")
			sim.Freeze()
			time.Sleep(3500 * ms)
			assert.Equal(t, "10 admitted, 0 degraded, 0 failed", stop().String())
			sim.Thaw()
		}
	})
}

func TestRefusalFromTheDenyCacheEndsNoOutage(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(10, time.Hour))
		s.flood(t, 16, "a")
		sim.Kill()
		for range 5 {
			_, _ = s.admit("b", 1)
			time.Sleep(60 * ms)
		}
		assert.Equal(t, 1, strings.Count(s.log.String(), "\n"), s.log.String())
	})
}

func TestOtherKeysResetsDoNotFreeAFloodingKeyInAnOutage(t *testing.T) {
	simulate(t, ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(10, time.Hour))
		stop := s.flood(t, 4, "a")
		sim.Kill()
		s.openBreaker(t)
		stop()
		for i := range 40_000 {
			_ = s.Reset(t.Context(), strconv.Itoa(i))
		}
		assert.False(t, allow(t, s.Limiter, "a").Allowed)
	})
}

func TestLateRepliesShowWhoIsFlooding(t *testing.T) {
	simulate(t, ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(10, time.Hour))
		s.spend(t, "a", 10)
		together(64, func(i int) { _, _ = s.admit(strconv.Itoa(i%2), 1) }) // opens connections
		sim.Lag(timeout + 20*ms)
		assert.Positive(t, s.flood(t, 64, "a")().refused.Load(), "though no caller ever got a reply")
	})
}

func TestUsageCallsDoNotKeepAFloodingKeysDecisionsOut(t *testing.T) {
	simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.TokenBucket(50, time.Second).WithBurst(5))
		stop := s.flood(t, 16, "a")
		together(12, func(i int) {
			time.Sleep(time.Duration(i) * 5 * ms / 12)
			for start := time.Now(); time.Since(start) < 2*timeout; {
				_, _ = s.Usage(t.Context(), "a")
			}
		})
		got := stop()
		assert.Zero(t, got.failed.Load())
		assert.Greater(t, got.admitted.Load(), int64(10))
	})
}
