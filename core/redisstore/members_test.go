package redisstore_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestFourReplicasOnAClusterAdmitExactlyBothLimits(t *testing.T) {
	t.Parallel()
	addrs := testredis.Addrs(testredis.Cluster(t, 3))
	var replicas []*core.Limiter
	for range 4 {
		client := testredis.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
		replicas = append(replicas, strict(open(client), core.FixedWindow(50, time.Hour), core.SlidingWindow(10, time.Hour).PerMember()))
	}
	for org, members := range []int{2, 4, 5, 6, 8, 16} {
		admitted := make([]atomic.Int64, members)
		together(64, func(caller int) {
			for i := range 5 {
				member := (caller/4 + i) % members
				d, err := replicas[caller%4].Member(strconv.Itoa(member)).Allow(t.Context(), strconv.Itoa(org))
				if assert.NoError(t, err) && d.Allowed {
					admitted[member].Add(1)
				}
			}
		})
		total := 0
		for i := range admitted {
			assert.LessOrEqual(t, admitted[i].Load(), int64(10))
			total += int(admitted[i].Load())
		}
		assert.Equal(t, min(50, 10*members), total)
	}
}

// as returns the site for one member.
func (s *site) as(member string) *site {
	return &site{Limiter: s.Member(member), server: s.server}
}

// assertFromMemory checks that while work runs, a flood costs only a script each 100 ms.
func (s *site) assertFromMemory(t *testing.T, scriptsOfWork int, work func()) {
	// Parts of the flood's first burst wait for new connections, which take several round trips.
	testredis.Await(t, "the first burst is over", func() bool {
		before := s.scripts(t)
		time.Sleep(6 * far)
		return s.scripts(t)-before <= 10
	})
	before, start := s.scripts(t), time.Now()
	work()
	assert.LessOrEqual(t, s.scripts(t)-before, scriptsOfWork+2+int(time.Since(start)/(100*time.Millisecond)))
}

func TestFloodingMemberHoldsUpNoColleague(t *testing.T) {
	s := newSite(t, far/5, redisstore.Config{Timeout: stretch}, core.FailOpen,
		core.FixedWindow(1000, time.Hour), core.FixedWindow(100, time.Hour).PerMember())
	stop := s.as("eve").flood(t, 500, "acme")
	s.assertFromMemory(t, 2*20, func() {
		for range 20 {
			ticket, err := s.as("ada").Reserve(t.Context(), "acme", 5)
			require.NoError(t, err)
			assert.True(t, ticket.Decision().Allowed && !ticket.Decision().Degraded)
			require.NoError(t, ticket.Settle(t.Context(), 1), "a colleague's refund must not send the flood to the server")
		}
	})
	assert.Equal(t, "100 admitted, 0 degraded, 0 failed", stop().String())
}

func TestBlockedKeyIsRefusedFromMemory(t *testing.T) {
	for name, limit := range map[string]core.Limit{
		"ban": core.FixedWindow(10, time.Hour).WithBan(2 * time.Hour), "block": core.FixedWindow(10, time.Hour).Shadow(),
	} {
		clock := testclock.New(time.Now())
		s := newSite(t, far/5, redisstore.Config{Timeout: stretch, Now: clock.Now}, core.FailClosed, limit)
		if name == "block" {
			require.NoError(t, s.Block(t.Context(), "a", 2*time.Hour))
		}
		stop := s.flood(t, 64, "a")
		s.assertFromMemory(t, 0, func() {
			for i := range time.Duration(100) {
				d := allow(t, s.Limiter, "a")
				assert.True(t, d.Blocked)
				require.Equal(t, 2*time.Hour-i*time.Minute, d.RetryAfter)
				clock.Advance(time.Minute)
			}
		})
		assert.Zero(t, stop().failed.Load())
	}
}

func TestFloodingMemberSeesThisReplicasChangesAtOnce(t *testing.T) {
	clock := testclock.New(time.Now())
	s := newSite(t, time.Millisecond, redisstore.Config{Timeout: patient, Now: clock.Now}, core.FailClosed,
		core.FixedWindow(10, time.Hour), core.FixedWindow(20, time.Hour).PerMember())
	eve, ctx := s.as("eve"), t.Context()
	banning, err := eve.Plan(core.FixedWindow(10, time.Hour).WithBan(3 * time.Hour))
	require.NoError(t, err)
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
		ticket, err := s.as("ada").Reserve(ctx, key, 10)
		require.NoError(t, err)
		eve.flood(t, 16, key)()
		require.NoError(t, c.change(ticket))
		assert.Equal(t, c.want, allow(t, eve.Limiter, key).RetryAfter, key)
	}
}

func TestOtherKeysResetsDoNotFreeAFloodingKeyInAnOutage(t *testing.T) {
	s := newSite(t, time.Millisecond, redisstore.Config{Timeout: brisk}, core.FailOpen, core.FixedWindow(10, time.Hour))
	stop := s.flood(t, 4, "a")
	s.server.Kill()
	testredis.Await(t, "the breaker is open", func() bool { return strings.Contains(s.Reset(t.Context(), "b").Error(), "not tried") })
	stop()
	for i := range 40_000 {
		_ = s.Reset(t.Context(), strconv.Itoa(i))
	}
	assert.False(t, allow(t, s.Limiter, "a").Allowed)
}

func TestWhatStillRefusesAFloodingMemberHoldsInAnOutage(t *testing.T) {
	own := core.FixedWindow(5, time.Hour).PerMember()
	for name, change := range map[string]func(s *site, colleagues *core.Ticket) *core.Limiter{
		"the key's Reset": func(s *site, _ *core.Ticket) *core.Limiter {
			require.NoError(t, s.Reset(t.Context(), "acme"))
			return s.Limiter
		},
		"a colleague's refund": func(s *site, colleagues *core.Ticket) *core.Limiter {
			require.NoError(t, colleagues.Settle(t.Context(), 1))
			return s.Limiter
		},
		"a Block": func(s *site, _ *core.Ticket) *core.Limiter {
			require.NoError(t, s.Member("eve").Block(t.Context(), "acme", time.Millisecond))
			return s.Limiter
		},
		"a ban of the key": func(s *site, _ *core.Ticket) *core.Limiter {
			plan, err := s.Plan(core.FixedWindow(10, time.Hour).WithBan(time.Hour))
			require.NoError(t, err)
			require.True(t, allow(t, plan.Member("eve"), "acme").Blocked)
			return plan
		},
		"a plan with another limit": func(s *site, _ *core.Ticket) *core.Limiter {
			plan, err := s.Plan(own, core.Daily(100, nil))
			require.NoError(t, err)
			return plan
		},
	} {
		s := newSite(t, time.Millisecond, redisstore.Config{Timeout: stretch}, core.FailOpen, core.FixedWindow(10, time.Hour), own)
		ticket, err := s.as("ada").Reserve(t.Context(), "acme", 5)
		require.NoError(t, err)
		s.as("eve").flood(t, 8, "acme")()
		limiter := change(s, ticket)
		s.server.Kill()
		// The flood must go on for as long as the client may take to notice the outage.
		together(500, func(i int) {
			time.Sleep(time.Duration(i) * stretch / 400)
			assert.False(t, allowAside(t, limiter.Member("eve"), "acme").Allowed, name)
		})
	}
}

func TestBlocksHoldUnderFailLocalWhileRedisIsFull(t *testing.T) {
	s := newSite(t, 0, redisstore.Config{Timeout: patient}, core.FailLocal, core.FixedWindow(10, time.Hour))
	admin, ctx := s.server.Client(t), t.Context()
	require.NoError(t, strict(open(admin), core.FixedWindow(10, time.Hour)).Block(ctx, "blocked there", time.Hour))
	require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())

	require.ErrorIs(t, s.Block(ctx, "blocked here", time.Hour), core.ErrUnavailable)
	_, err := s.Usage(ctx, "blocked here")
	require.NoError(t, err)
	assert.True(t, allow(t, s.Limiter, "blocked there").Blocked)
	s.server.Kill()
	assert.True(t, allow(t, s.Limiter, "blocked here").Blocked, "looking at a key must not lift its block")
	assert.True(t, allow(t, s.Limiter, "blocked there").Blocked)
}

func TestHangingUpIsNoWayPastABlockUnderShadowLimits(t *testing.T) {
	server := testredis.Start(t)
	l := strict(open(server.Client(t)), core.FixedWindow(10, time.Hour).Shadow())
	require.NoError(t, l.Block(t.Context(), "a", time.Hour))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testredis.Await(t, "a caller that has left is refused", func() bool {
		d, err := l.Allow(ctx, "a")
		return err == nil && d.Blocked
	})

	require.NoError(t, server.Freeze())
	d, err := l.Allow(ctx, "b")
	require.NoError(t, err)
	assert.Equal(t, core.Decision{Allowed: true}, d, "it must not wait for the store's timeout, which would make it Degraded")
	require.NoError(t, server.Thaw())
}

func TestAFloodingMemberWithoutCountersSeesItsBlockAtOnce(t *testing.T) {
	eve := newSite(t, time.Millisecond, redisstore.Config{Timeout: patient}, core.FailClosed, core.FixedWindow(10, time.Hour)).as("eve")
	eve.flood(t, 16, "acme")()
	require.NoError(t, eve.Block(t.Context(), "acme", time.Hour))
	assert.True(t, allow(t, eve.Limiter, "acme").Blocked)
}

func TestResetLiftsTheBlockOfAFloodingKeyForGood(t *testing.T) {
	for _, downAtReset := range []bool{false, true} {
		s := newSite(t, time.Millisecond, redisstore.Config{Timeout: stretch}, core.FailLocal, core.FixedWindow(1e9, time.Hour))
		require.NoError(t, s.Block(t.Context(), "a", time.Hour))
		stop := s.flood(t, 16, "a")
		if downAtReset {
			s.server.Kill()
		}
		assert.Equal(t, downAtReset, s.Reset(t.Context(), "a") != nil)
		s.server.Kill()
		stop()
		assert.True(t, allow(t, s.Limiter, "a").Allowed)
	}
}
