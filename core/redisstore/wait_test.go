package redisstore_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// countedStore counts the decisions and the reads that are sent through it.
type countedStore struct {
	core.Store
	takes, peeks atomic.Int64
}

func (s *countedStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	defer s.takes.Add(1)
	return s.Store.Take(ctx, step)
}

func (s *countedStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	defer s.peeks.Add(1)
	return s.Store.Peek(ctx, step)
}

func TestCrowdOfWaitersCostsFewCallsEach(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		const callers = 3000
		store := &countedStore{Store: open(testredis.Start(t).Client(t))}
		l, start := strict(store, core.TokenBucket(1000, time.Second)), time.Now()
		together(callers, func(int) {
			_, err := l.Wait(t.Context(), "a")
			assert.NoError(t, err)
		})
		assert.GreaterOrEqual(t, time.Since(start), 2*time.Second, "the limit holds")
		assert.LessOrEqual(t, store.takes.Load()+store.peeks.Load(), int64(5*callers))
	})
}

func TestCrowdOfWaitersAtADistanceMeetsNoBacklog(t *testing.T) {
	simulate(t, 10*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		s, start := sim.service(core.TokenBucket(100, time.Second)), time.Now()
		together(2000, func(int) {
			_, err := s.Wait(t.Context(), "a")
			assert.NoError(t, err)
		})
		assert.InDelta(t, 19*time.Second, time.Since(start), float64(200*ms))
	})
}

func TestWaitersOfManyKeysPollWithinTheirBudget(t *testing.T) {
	inOwnProcess(t, func(t *testing.T) {
		const keys = 1000 // Each by itself would poll 20 times a second.
		store := &countedStore{Store: open(testredis.Start(t).Client(t))}
		l, start := strict(store, core.InFlight(1)), time.Now()
		var held sync.WaitGroup
		held.Add(keys)
		together(keys, func(i int) {
			holder, err := l.Reserve(t.Context(), strconv.Itoa(i), 1)
			assert.NoError(t, err)
			held.Done()
			go func() {
				held.Wait()
				time.Sleep(time.Second)
				holder.Release()
			}()
			ticket, err := l.WaitReserve(t.Context(), strconv.Itoa(i), 1)
			assert.NoError(t, err)
			ticket.Release()
		})
		assert.Positive(t, store.peeks.Load())
		assert.LessOrEqual(t, float64(store.peeks.Load()), 20+2000*time.Since(start).Seconds())
	})
}

func TestLeakyTurnsGoBackToTheServerOrToTheNextNewcomer(t *testing.T) {
	t.Parallel()
	client, limits := testredis.Start(t).Client(t), []core.Limit{core.LeakyBucket(1, time.Hour).WithBurst(6), core.FixedWindow(100, 2*time.Hour)}
	decided := make(chan core.Decision, 1)
	l := core.MustNew(core.Config{
		Name: "api", Store: open(client), Limits: limits, OnStoreError: core.FailClosed,
		Observe: func(_ context.Context, e core.Event) { decided <- e.Decision },
	})
	enqueue := func(cost int64, hours time.Duration) (leave func()) {
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan error)
		go func() {
			_, err := l.WaitN(ctx, "a", cost)
			left <- err
		}()
		require.InDelta(t, hours*time.Hour, (<-decided).Delay, float64(time.Minute))
		return func() {
			cancel()
			require.ErrorIs(t, <-left, context.Canceled)
		}
	}
	other := strict(open(client), limits...)
	requireUsed := func(bucket, window int64) {
		usage, err := other.Usage(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, []int64{bucket, window}, []int64{usage[0].Used, usage[1].Used})
	}

	allow(t, other, "a")
	first, second, third := enqueue(2, 1), enqueue(1, 3), enqueue(1, 4)
	first()
	requireUsed(3, 3)
	second()
	requireUsed(2, 2)

	fourth := enqueue(3, 2)
	allow(t, other, "a") // The bucket is full now, and its last turn is another replica's.
	third()
	requireUsed(6, 5)
	fifth := enqueue(1, 4)
	requireUsed(6, 6)
	fourth()
	fifth()
}

func TestLeakyBucketOnTwoReplicasServesItsRateThoughClientsHangUp(t *testing.T) {
	simulate(t, 2*ms, core.FailClosed, func(t *testing.T, sim simulation) {
		limit := core.LeakyBucket(10, time.Second)
		replicas := []*service{sim.serviceWith(redisstore.Config{}, limit).warm(t), sim.serviceWith(redisstore.Config{}, limit).warm(t)}
		start, served := time.Now(), new(atomic.Int64)
		together(12*120, func(i int) {
			time.Sleep(time.Duration(i) * time.Second / 12)
			ctx, hangUp := context.WithCancel(t.Context())
			defer time.AfterFunc(5*time.Second, hangUp).Stop()
			if a, err := replicas[i%2].Admit(ctx, "a", 1, core.AdmitOptions{Wait: true}); err == nil && a.Allowed && time.Since(start)/time.Minute == 1 {
				served.Add(1)
			}
		})
		assert.InDelta(t, 585, served.Load(), 15)
		time.Sleep(time.Second)
	})
}

func TestGraceNoticesAnotherReplicasReleaseWithinFiveMilliseconds(t *testing.T) {
	simulate(t, ms, core.FailClosed, func(t *testing.T, sim simulation) {
		replicas := []*service{sim.service(core.InFlight(1)).warm(t), sim.service(core.InFlight(1)).warm(t)}
		for _, replica := range replicas { // The count of replicas can take a connection, and opening another is no part of the bound.
			together(4, func(i int) {
				time.Sleep(time.Duration(i) * time.Microsecond)
				replica.warm(t)
			})
		}
		var late time.Duration
		for i := range 200 { // Each handler returns up to 20 ms after its client has had the reply.
			start := time.Now()
			a, err := replicas[i%2].admit("a", 1)
			require.NoError(t, err)
			require.True(t, a.Allowed, "request %d", i)
			require.LessOrEqual(t, time.Since(start), late+5*ms+4*ms, "a poll, and the round trips of a release, two reads and a decision")
			late = time.Duration(i%21) * ms
			time.AfterFunc(late, a.Ticket.Release)
		}
		time.Sleep(time.Second)
	})
}
