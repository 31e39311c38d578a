package redisstore_test

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
)

// These tests have the calls of a flooding key overtake each other.

// overtake runs slow in a batch that takes longer on its way out or back, and quick meanwhile.
func (sim simulation) overtake(out, back time.Duration, slow, quick func()) {
	sim.DelayNext(out, back)
	var wg sync.WaitGroup
	wg.Go(slow)
	synctest.Wait()
	time.Sleep(2 * ms)
	quick()
	wg.Wait()
}

// onBothClocks runs a test in which key "a" is flooding, though it has 10 of its 20 units left.
func onBothClocks(t *testing.T, test func(*testing.T, simulation, *service, *core.Ticket)) {
	t.Parallel()
	stopped := func() time.Time { return time.Unix(1700000000, 0) }
	for name, now := range map[string]func() time.Time{"the server's": nil, "a stopped one": stopped} {
		for i, limit := range []core.Limit{core.FixedWindow(20, time.Hour), core.SlidingWindow(20, time.Hour), core.TokenBucket(20, time.Hour)} {
			t.Run(name+strconv.Itoa(i), func(t *testing.T) {
				simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
					s := sim.serviceWith(redisstore.Config{Now: now}, limit)
					ticket := s.spend(t, "a", 10)
					together(32, func(int) { _, _ = s.admit("a", 20) })
					test(t, sim, s, ticket)
				})
			})
		}
	}
}

func TestOlderReplyDoesNotReplaceANewerOne(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, _ *core.Ticket) {
		sim.overtake(0, 20*ms, func() { allowInGoroutine(t, s.Limiter, "a") }, func() { s.spend(t, "a", 9) })
		sim.Kill()
		assert.Zero(t, allow(t, s.Limiter, "a").Remaining, "it is refused, although the last reply left 9")
	})
}

func TestReplyFromBeforeARefundDoesNotUndoIt(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, ticket *core.Ticket) {
		sim.overtake(0, 20*ms, func() { _, _ = s.admit("a", 10) }, func() { require.NoError(t, ticket.Settle(t.Context(), 0)) })
		s.spend(t, "a", 10)
	})
}

func TestRefundThatWasOvertakenStillApplies(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, ticket *core.Ticket) {
		sim.overtake(20*ms, 0, func() { assert.NoError(t, ticket.Settle(t.Context(), 0)) }, func() { s.spend(t, "a", 10) })
		s.spend(t, "a", 10)
	})
}

func TestOverlappingRefundsBothApply(t *testing.T) {
	for name, delay := range map[string][2]time.Duration{"out": {20 * ms, 0}, "back": {0, 20 * ms}} {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(t *testing.T, sim simulation, s *service, first *core.Ticket) {
				second := s.spend(t, "a", 10)
				sim.overtake(delay[0], delay[1], func() { assert.NoError(t, first.Settle(t.Context(), 0)) },
					func() { require.NoError(t, second.Settle(t.Context(), 0)) })
				s.spend(t, "a", 20)
			})
		})
	}
}

func TestReplyFromBeforeAResetDoesNotUndoIt(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, _ *core.Ticket) {
		require.NoError(t, s.Block(t.Context(), "a", time.Hour))
		sim.overtake(0, 20*ms, func() { _, _ = s.Usage(t.Context(), "a") }, func() { require.NoError(t, s.Reset(t.Context(), "a")) })
		s.spend(t, "a", 20)
	})
}

func TestResetThatWasOvertakenStillApplies(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, _ *core.Ticket) {
		sim.overtake(20*ms, 0, func() { assert.NoError(t, s.Reset(t.Context(), "a")) }, func() { s.spend(t, "a", 10) })
		s.spend(t, "a", 20)
	})
}

func TestBlockThatOverlapsARefundAppliesAtOnce(t *testing.T) {
	onBothClocks(t, func(t *testing.T, sim simulation, s *service, ticket *core.Ticket) {
		sim.overtake(20*ms, 0, func() { assert.NoError(t, s.Block(t.Context(), "a", time.Hour)) },
			func() { require.NoError(t, ticket.Settle(t.Context(), 0)) })
		sim.Kill()
		assert.True(t, allow(t, s.Limiter, "a").Blocked)
	})
}

// A key whose successes are all given back may always have a refund under way.
func TestDecisionAfterARefundIsBelievedThoughItOverlapped(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(20, time.Hour))
		ticket := s.spend(t, "a", 10)
		together(32, func(int) { _, _ = s.admit("a", 20) })
		sim.overtake(20*ms, 0, func() { _, _ = s.admit("a", 10) }, func() { require.NoError(t, ticket.Settle(t.Context(), 5)) })
		sim.Kill()
		a, err := s.admit("a", 6)
		require.NoError(t, err)
		assert.EqualValues(t, 5, a.Remaining)
	})
}
