package redisstore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// The timeout leaves no time for a second round trip, nor for a new connection.
func TestCallTakesOneRoundTrip(t *testing.T) {
	const lag = 60 * ms
	simulate(t, lag, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1000, time.Hour))
		s.spend(t, "first", 1)
		time.Sleep(3 * time.Second) // The count of replicas would be a ninth batch, and those are spaced.
		for name, key := range map[string]func(int) string{"a key each": strconv.Itoa, "one key": func(int) string { return "all" }} {
			var got tally
			together(8, func(i int) {
				time.Sleep(time.Duration(i) * lag / 16)
				for range 2 {
					start := time.Now()
					got.add(s.admit(key(i), 1))
					assert.Equal(t, lag, time.Since(start))
				}
			})
			assert.Equal(t, "16 admitted, 0 degraded, 0 failed", got.String(), name)
		}
	})
}

// A burst sends all of a queue's batches at once, unless they are spaced.
func TestManyCallersOfOneKeyTakeLittleMoreThanARoundTrip(t *testing.T) {
	simulate(t, 60*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1000, time.Hour))
		var got tally
		together(32, func(i int) {
			time.Sleep(time.Duration(i) * ms / 10)
			for range 3 {
				got.add(s.admit("all", 1))
			}
		})
		assert.Equal(t, "96 admitted, 0 degraded, 0 failed", got.String())
	})
}

func TestBurstAtADistanceGetsOnlyItsLimit(t *testing.T) {
	simulate(t, 55*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(100, time.Hour))
		var got tally
		together(1000, func(int) { got.add(s.admit("a", 1)) })
		assert.Equal(t, "100 admitted, 0 degraded, 0 failed", got.String())
	})
}

// A hiccup makes hundreds of them late. Those must not be left waiting behind newer calls.
func TestThousandCallersOfOneKeyAreAllAnswered(t *testing.T) {
	t.Parallel()
	for name, hiccup := range map[string]func(simulation){
		"a large batch is slow": func(sim simulation) { sim.DelayNext(0, 50*ms) },
		"the server stalls": func(sim simulation) {
			time.Sleep(30 * ms)
			sim.Freeze()
			time.Sleep(30 * ms)
			sim.Thaw()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
				s := sim.service(core.FixedWindow(1e6, time.Hour))
				sim.Slow(ms / 40)
				time.AfterFunc(ms/2, func() { hiccup(sim) }) // By then the first calls have been sent, each in a batch of its own.
				var got tally
				together(1000, func(int) {
					for range 8 {
						got.add(s.admit("a", 1))
					}
				})
				assert.Equal(t, "8000 admitted, 0 degraded, 0 failed", got.String())
			})
		})
	}
}

// backlog has 4,000 calls of key "busy" come at once to a server 30 ms away, and returns how
// they fared. Another client's call, just after them, may wait a quarter of a round trip.
func backlog(t *testing.T, s, other *service, otherKey string) *tally {
	var got tally
	together(4001, func(i int) {
		if i < 4000 {
			got.add(s.admit("busy", 1))
			return
		}
		time.Sleep(ms)
		start := time.Now()
		a, err := other.admit(otherKey, 1)
		assert.True(t, err == nil && a.Allowed && !a.Degraded, "the other client: %v", err)
		assert.LessOrEqual(t, time.Since(start), 30*ms+30*ms/4, "the other client")
	})
	assert.Zero(t, got.degraded.Load())
	assert.Positive(t, got.failed.Load(), "the backlog was meant to outlast the timeout")
	return &got
}

func TestBacklogBeyondTheTimeoutAdmitsNobody(t *testing.T) {
	simulateEveryMode(t, 30*ms, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1e6, time.Hour))
		assert.Greater(t, backlog(t, s, s, "other").admitted.Load(), int64(1000))
		assert.Empty(t, s.log.String())
	})
}

func TestHotKeyLeavesTheNormalConnectionsToOthers(t *testing.T) {
	simulate(t, 30*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1e6, time.Hour))
		for busy, most := range map[*service]time.Duration{s: 30 * ms, s.withRandomMembers(): 30*ms + 30*ms/4} {
			together(100+8, func(i int) {
				if i < 100 {
					time.Sleep(time.Duration(i) * ms / 3)
					for range 6 {
						_, _ = busy.admit("busy", 1)
					}
					return
				}
				time.Sleep(time.Duration(i) * ms)
				start := time.Now()
				allowInGoroutine(t, s.Limiter, strconv.Itoa(i))
				assert.LessOrEqual(t, time.Since(start), most)
			})
		}
	})
}

func TestServerThatIsAlwaysLateIsAnOutageForABusyKeyToo(t *testing.T) {
	simulate(t, 30*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1e9, time.Hour))
		sim.Lag(timeout + timeout/2)
		var got tally
		together(32, func(i int) {
			for range 5 {
				time.Sleep(time.Duration(i) * ms)
				got.add(s.admit("busy", 1))
			}
		})
		assert.Equal(t, "0 admitted, 160 degraded, 0 failed", got.String())
	})
}

func TestFreezeIsAnOutageForABusyKeyToo(t *testing.T) {
	simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1e9, time.Hour))
		time.AfterFunc(52*ms, sim.Freeze)
		var got tally
		together(64, func(i int) {
			for range 20 {
				time.Sleep(time.Duration(i) * ms / 10)
				got.add(s.admit("busy", 1))
			}
		})
		assert.Zero(t, got.failed.Load())
		assert.Positive(t, got.degraded.Load())
	})
}

func TestLostReplyOfANormalKeyIsAnOutageWhileOthersAreAnswered(t *testing.T) {
	simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1e9, time.Hour))
		sim.overtake(0, time.Second, func() { assert.True(t, allowInGoroutine(t, s.Limiter, "unlucky").Degraded) }, func() {
			for range 30 {
				s.spend(t, "other", 1)
			}
		})
	})
}

func TestSlowServer(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1000, time.Hour))
		sim.Lag(4 * time.Second)
		opens(t, s.Limiter, "a")
		sim.Lag(ms)
		start := time.Now()
		recovers(t, s.Limiter, "a")
		assert.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestHangingUpIsNoOutage(t *testing.T) {
	simulate(t, 20*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1, time.Hour))
		s.spend(t, "a", 1)
		for wait := range time.Duration(10) {
			ctx, cancel := context.WithTimeout(t.Context(), wait*ms)
			d, err := s.Allow(ctx, "a")
			cancel()
			assert.False(t, d.Allowed)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.NotErrorIs(t, err, core.ErrUnavailable)
		}
		assert.False(t, allow(t, s.Limiter, "a").Degraded)
	})
}
