package redisstore_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func TestFrozenServerRenewsNoQuota(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.Monthly(1_000_000, nil))
		s.spend(t, "a", 1_000_000)
		sim.Freeze()
		time.AfterFunc(150*ms, sim.Thaw)
		degraded := 0
		for range 20 {
			a, err := s.admit("a", 100_000)
			require.NoError(t, err)
			assert.False(t, a.Allowed)
			if a.Degraded {
				degraded++
			}
		}
		assert.Positive(t, degraded)
	})
}

func TestDeadServerLeavesEachReplicaItsPartOfWhatWasLeft(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	l := core.MustNew(core.Config{Name: "api", Store: open(server.Client(t)), Replicas: 2, Limits: []core.Limit{core.FixedWindow(1000, time.Hour)}})
	ticket, err := l.Reserve(t.Context(), "a", 10)
	require.NoError(t, err)
	require.NoError(t, ticket.Settle(t.Context(), 900))
	server.Kill()
	var got tally
	for range 100 {
		a, err := l.Admit(t.Context(), "a", 1, core.AdmitOptions{})
		require.True(t, a.Degraded)
		a.Degraded = false
		got.add(a, err)
	}
	assert.EqualValues(t, 50, got.admitted.Load())
}

func TestOnlyARefusalFromTheDenyCacheHasSourceCache(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.FixedWindow(1, time.Hour))
		s.flood(t, 16, "flooder")
		cached := map[string]int{}
		for range 5 {
			for _, key := range []string{"flooder", "normal"} {
				result, err := s.store.Take(t.Context(), core.Step{Limiter: "api", Key: key, Charges: []core.Charge{{Rule: s.Rules()[0], Cost: 1}}})
				require.NoError(t, err)
				if result.Source == core.SourceCache {
					cached[key]++
				}
			}
		}
		assert.GreaterOrEqual(t, cached["flooder"], 4, "one call in 100 ms goes to the server")
		assert.Zero(t, cached["normal"])
	})
}

// This test sets the default logger, so it runs beside no other.
func TestWorkerWithAWrongPasswordLogsOneLine(t *testing.T) {
	var log lockedLog
	server := testredis.Start(t)
	require.NoError(t, server.Client(t).ConfigSet(t.Context(), "requirepass", "right").Err())
	client := testredis.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Password: "s3cret"}))
	l := core.MustNew(core.Config{Name: "worker", Store: open(client), Limits: []core.Limit{core.TokenBucket(100, time.Second)}})
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for range 20 {
		assert.True(t, allow(t, l, "s3cret").Degraded)
	}
	assert.Regexp(t, `^.*level=ERROR .*unavailable.* limiter=worker .*WRONGPASS.*\n$`, log.String())
	assert.NotContains(t, log.String(), "s3cret")
}

// docs/recipes/costs.md warns of this.
func TestEstimateThatTimedOutStaysChargedWhateverIsSettled(t *testing.T) {
	simulate(t, ms, core.FailLocal, func(t *testing.T, sim simulation) {
		s := sim.service(core.Monthly(10_000, nil))
		sim.Freeze()
		ticket, err := s.Reserve(t.Context(), "a", 2000)
		require.NoError(t, err)
		require.True(t, ticket.Decision().Degraded)
		sim.Thaw()
		time.Sleep(time.Second)
		require.NoError(t, ticket.Settle(t.Context(), 0))
		assert.EqualValues(t, 8000, s.spend(t, "a", 0).Decision().Remaining)
	})
}

// So it does of this.
func TestRefundAfterAnEmptyRestartComesOffWhatWasUsedSince(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	s := newService(server.Client(t), redisstore.Config{Timeout: longTimeout, Now: func() time.Time { return time.Unix(1e9, 0) }}, core.FailClosed, core.Monthly(1000, nil))
	ticket := s.spend(t, "a", 900)
	server.Kill()
	require.NoError(t, server.Restart())
	s.warm(t).spend(t, "a", 1000)
	require.NoError(t, ticket.Settle(t.Context(), 0))
	assert.EqualValues(t, 900, s.spend(t, "a", 0).Decision().Remaining)
}
