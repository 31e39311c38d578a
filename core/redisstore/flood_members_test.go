package redisstore_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// orgLimits are a key's limit and its members', which differ only in that.
func orgLimits(key, member int64) []core.Limit {
	return []core.Limit{core.FixedWindow(key, time.Hour), core.FixedWindow(member, time.Hour).PerMember()}
}

func TestFloodThatChangesItsMemberIsAFloodOfItsKey(t *testing.T) {
	for _, blocked := range []bool{false, true} {
		t.Run("blocked="+strconv.FormatBool(blocked), func(t *testing.T) {
			simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
				s := sim.service(orgLimits(10, 10)...)
				if blocked {
					require.NoError(t, s.Block(t.Context(), "acme", time.Hour))
				} else {
					s.spend(t, "acme", 10)
				}
				free := time.Now().Add(time.Hour)
				var others tally
				go func() {
					for i := range 20 {
						others.add(s.admit(strconv.Itoa(i), 1))
					}
				}()
				stop := s.withRandomMembers().flood(t, 4000, "acme")
				assert.Less(t, sim.Scripts(), 1000)
				sim.assertFromDenyCache(0, func() {
					time.Sleep(time.Second)
					assert.InDelta(t, time.Until(free), allow(t, s.Member("newcomer"), "acme").RetryAfter, float64(5*ms), "it is the key's wait")
				})
				sim.Freeze()
				time.Sleep(time.Second)
				assert.Equal(t, "0 admitted, 0 degraded, 0 failed", stop().String())
				assert.Equal(t, "20 admitted, 0 degraded, 0 failed", others.String())
			})
		})
	}
}

func TestMembersTogetherStarveNoOtherKey(t *testing.T) {
	simulate(t, 30*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(orgLimits(1e6, 10)...)
		backlog(t, s.withRandomMembers(), s, "other")
	})
}

func TestMembersBacklogHoldsUpNoColleague(t *testing.T) {
	simulate(t, 30*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(orgLimits(1e6, 1e6)...)
		backlog(t, s.as("eve"), s.as("ada"), "busy")
	})
}

func TestBacklogsThatHaveEverySlotHoldUpNoColleague(t *testing.T) {
	const lag = 55 * ms
	simulate(t, lag, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(orgLimits(1e6, 1e6)...)
		for _, second := range [][2]string{{"acme", "mallory"}, {"another key", ""}} {
			together(1200+6, func(i int) {
				switch {
				case i < 600:
					_, _ = s.as("eve").admit("acme", 1)
				case i < 1200:
					_, _ = s.as(second[1]).admit(second[0], 1)
				default:
					time.Sleep(time.Duration(i-1199) * 7 * ms)
					start := time.Now()
					assert.True(t, allowInGoroutine(t, s.Member(strconv.Itoa(i)), "acme").Allowed)
					assert.LessOrEqual(t, time.Since(start), lag+lag/4)
				}
			})
			time.Sleep(time.Second)
		}
	})
}

func TestFloodingMemberHoldsUpNoColleague(t *testing.T) {
	simulate(t, 5*ms, core.FailOpen, func(t *testing.T, sim simulation) {
		s := sim.service(orgLimits(1000, 100)...)
		stop := s.as("eve").flood(t, 500, "acme")
		sim.assertFromDenyCache(2*4*20, func() {
			together(4, func(i int) {
				time.Sleep(time.Duration(i) * ms)
				for range 20 {
					ticket, err := s.Member("ada"+strconv.Itoa(i)).Reserve(t.Context(), "acme", 5)
					assert.True(t, err == nil && ticket.Decision().Allowed && !ticket.Decision().Degraded)
					assert.NoError(t, ticket.Settle(t.Context(), 1), "a colleague's refund must not send the flood to the server")
				}
			})
		})
		assert.Equal(t, "100 admitted, 0 degraded, 0 failed", stop().String())
	})
}

func TestMembersCounterIsNotTakenForItsKeys(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		whole := core.FixedWindow(10, time.Hour).Named("same")
		s := sim.service(whole)
		s.plan(t, whole.PerMember()).as("eve").flood(t, 16, "acme")
		s.as("eve").spend(t, "acme", 10)
		s.flood(t, 16, "acme")
		s.plan(t, whole.PerMember()).spend(t, "acme", 10)
	})
}

func TestMemberThatIsNotFloodingIsNotRefusedFromTheDenyCache(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s, other := sim.service(orgLimits(1000, 10)...), sim.service(orgLimits(1000, 10)...)
		s.as("eve").flood(t, 16, "acme")
		s.as("ada").spend(t, "acme", 10)
		require.False(t, allow(t, s.Member("ada"), "acme").Allowed)
		require.NoError(t, other.Member("ada").Reset(t.Context(), "acme"))
		s.as("ada").spend(t, "acme", 10)
	})
}

func TestResetOnAnotherReplicaReachesAFloodingMemberOfABackloggedKey(t *testing.T) {
	simulate(t, 20*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s, other := sim.service(orgLimits(1e6, 10)...), sim.service(orgLimits(1e6, 10)...)
		stop := s.as("eve").flood(t, 16, "acme")
		time.AfterFunc(10*ms, func() { assert.NoError(t, other.Member("eve").Reset(t.Context(), "acme")) })
		time.AfterFunc(220*ms, func() { assert.Greater(t, stop().admitted.Load(), int64(10)) })
		start := time.Now()
		together(700, func(int) {
			for time.Since(start) < 300*ms {
				_, _ = s.withRandomMembers().admit("acme", 1)
			}
		})
	})
}

func TestBlockedKeyIsRefusedFromTheDenyCache(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		for key, limit := range map[string]core.Limit{
			"ban": core.FixedWindow(10, time.Hour).WithBan(2 * time.Hour), "block": core.FixedWindow(10, time.Hour).Shadow(),
		} {
			clock := testclock.New(time.Now())
			s := sim.serviceWith(redisstore.Config{Now: clock.Now}, limit)
			if key == "block" {
				require.NoError(t, s.Block(t.Context(), key, 2*time.Hour))
			}
			stop := s.flood(t, 64, key)
			sim.assertFromDenyCache(0, func() {
				for i := range time.Duration(100) {
					d := allow(t, s.Limiter, key)
					assert.True(t, d.Blocked)
					require.Equal(t, 2*time.Hour-i*time.Minute, d.RetryAfter)
					clock.Advance(time.Minute)
					time.Sleep(3 * ms)
				}
			})
			assert.Zero(t, stop().failed.Load())
		}
	})
}

func TestFloodingMemberSeesThisReplicasChangesAtOnce(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.serviceWith(redisstore.Config{Now: testclock.New(time.Now()).Now}, orgLimits(10, 20)...)
		eve, ctx := s.as("eve"), t.Context()
		banning := eve.plan(t, core.FixedWindow(10, time.Hour).WithBan(3*time.Hour))
		for key, c := range map[string]struct {
			change func(*core.Ticket) error
			want   time.Duration
		}{
			"a colleague's refund": {func(ticket *core.Ticket) error { return ticket.Settle(ctx, 0) }, 0},
			"the key's Reset":      {func(ticket *core.Ticket) error { return s.Reset(ctx, ticket.Key()) }, 0},
			"the key's Block":      {func(ticket *core.Ticket) error { return s.Block(ctx, ticket.Key(), 2*time.Hour) }, 2 * time.Hour},
			"the member's Block":   {func(ticket *core.Ticket) error { return eve.Block(ctx, ticket.Key(), 2*time.Hour) }, 2 * time.Hour},
			"a ban that a colleague earns": {func(ticket *core.Ticket) error {
				_, err := banning.Member("ada").Allow(ctx, ticket.Key())
				return err
			}, 3 * time.Hour},
			"a plan with a ban": {func(ticket *core.Ticket) error {
				_, err := banning.Allow(ctx, ticket.Key())
				return err
			}, 3 * time.Hour},
		} {
			ticket := s.as("ada").spend(t, key, 10)
			eve.flood(t, 16, key)()
			require.NoError(t, c.change(ticket))
			assert.Equal(t, c.want, allow(t, eve.Limiter, key).RetryAfter, key)
		}
	})
}

func TestWhatStillRefusesAFloodingMemberHoldsInAnOutage(t *testing.T) {
	simulate(t, ms, core.FailOpen, func(t *testing.T, sim simulation) {
		ctx, own := t.Context(), core.FixedWindow(5, time.Hour).PerMember()
		for key, change := range map[string]func(s *service, colleagues *core.Ticket) *service{
			"the key's Reset": func(s *service, colleagues *core.Ticket) *service {
				require.NoError(t, s.Reset(ctx, colleagues.Key()))
				return s
			},
			"a colleague's Reset": func(s *service, colleagues *core.Ticket) *service {
				require.NoError(t, s.Member("ada").Reset(ctx, colleagues.Key()))
				return s.plan(t, core.FixedWindow(10, time.Hour))
			},
			"a colleague's refund": func(s *service, colleagues *core.Ticket) *service {
				require.NoError(t, colleagues.Settle(ctx, 1))
				return s
			},
			"a Block": func(s *service, colleagues *core.Ticket) *service {
				require.NoError(t, s.Member("eve").Block(ctx, colleagues.Key(), time.Millisecond))
				return s
			},
			"a ban of the key": func(s *service, colleagues *core.Ticket) *service {
				plan := s.plan(t, core.FixedWindow(10, time.Hour).WithBan(time.Hour))
				require.True(t, allow(t, plan.Member("eve"), colleagues.Key()).Blocked)
				return plan
			},
			"a plan with another limit": func(s *service, _ *core.Ticket) *service { return s.plan(t, own, core.Daily(100, nil)) },
		} {
			s := sim.service(core.FixedWindow(10, time.Hour), own)
			ticket := s.as("ada").spend(t, key, 5)
			s.as("eve").flood(t, 8, key)()
			eve := change(s, ticket).Member("eve")
			sim.Kill()
			together(500, func(i int) {
				time.Sleep(time.Duration(i) * time.Second / 400)
				assert.False(t, allowInGoroutine(t, eve, key).Allowed, key)
			})
			sim.Restart()
		}
	})
}

func TestAFloodingMemberWithoutCountersSeesItsBlockAtOnce(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		eve := sim.service(core.FixedWindow(10, time.Hour)).as("eve")
		eve.flood(t, 16, "acme")()
		require.NoError(t, eve.Block(t.Context(), "acme", time.Hour))
		assert.True(t, allow(t, eve.Limiter, "acme").Blocked)
	})
}

func TestResetLiftsTheBlockOfAFloodingKeyForGood(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		for _, downAtReset := range []bool{false, true} {
			s := sim.service(core.FixedWindow(1e9, time.Hour))
			require.NoError(t, s.Block(t.Context(), "a", time.Hour))
			stop := s.flood(t, 16, "a")
			if downAtReset {
				sim.Kill()
			}
			assert.Equal(t, downAtReset, s.Reset(t.Context(), "a") != nil)
			sim.Kill()
			stop()
			assert.True(t, allow(t, s.Limiter, "a").Allowed)
			sim.Restart()
		}
	})
}
