package core_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// observed returns a limiter named "api", and what it has reported.
func observed(cfg core.Config) (*core.Limiter, *[]core.Event) {
	events := new([]core.Event)
	cfg.Name = "api"
	cfg.Observe = func(_ context.Context, e core.Event) { *events = append(*events, e) }
	return core.MustNew(cfg), events
}

// decider is one way to ask a limiter for a decision.
type decider func(ctx context.Context, l *core.Limiter, key string, cost int64) (core.Decision, error)

func throughEveryMethod(t *testing.T, test func(*testing.T, decider)) {
	for name, ask := range map[string]decider{
		"AllowN": func(ctx context.Context, l *core.Limiter, key string, cost int64) (core.Decision, error) {
			return l.AllowN(ctx, key, cost)
		},
		"WaitN": func(ctx context.Context, l *core.Limiter, key string, cost int64) (core.Decision, error) {
			return l.WaitN(ctx, key, cost)
		},
		"Reserve": func(ctx context.Context, l *core.Limiter, key string, cost int64) (core.Decision, error) {
			ticket, err := l.Reserve(ctx, key, cost)
			return ticket.Decision(), err
		},
		"Admit": func(ctx context.Context, l *core.Limiter, key string, cost int64) (core.Decision, error) {
			a, err := l.Admit(ctx, key, cost, core.AdmitOptions{Ticket: true})
			return a.Decision, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, ask) })
		})
	}
}

func TestObserveSeesEachCallOnceWithItsAnswer(t *testing.T) {
	throughEveryMethod(t, func(t *testing.T, ask decider) {
		l, events := observed(core.Config{Limits: []core.Limit{core.FixedWindow(3, time.Minute)}})
		var want []core.Event
		for _, cost := range []int64{2, 0, 2, 4, -1} { // passes, is free, is refused or waits, errors
			d, err := ask(t.Context(), l, "k", cost)
			assert.Equal(t, cost > 3 || cost < 0, err != nil)
			want = append(want, core.Event{Limiter: "api", Key: "k", Cost: cost, Decision: d, Err: err})
		}
		assert.Equal(t, want, *events)
	})
}

func TestObserveSeesAWaitThatGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, events := observed(core.Config{Limits: []core.Limit{core.FixedWindow(1, time.Minute)}})
		decide(t, l, "k", 1)
		_, err := l.Wait(contextFor(t, time.Second), "k")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, *events, 2)
		assert.Equal(t, err, (*events)[1].Err)
		assert.Equal(t, time.Minute, (*events)[1].Decision.RetryAfter)
	})
}

func TestObserveSeesPlansButNoBookkeeping(t *testing.T) {
	l, events := observed(core.Config{Limits: hourlyLimits(1)})
	plan, err := l.Plan(core.Daily(7, nil))
	require.NoError(t, err)
	ticket, err := plan.Reserve(t.Context(), "k", 1)
	require.NoError(t, err)

	require.NoError(t, ticket.Settle(t.Context(), 2))
	unitsLeft(t, plan, "k")
	require.NoError(t, plan.Reset(t.Context(), "k"))

	require.Len(t, *events, 1)
	assert.Equal(t, "day", (*events)[0].Decision.Name)
}

// slowStore takes a while over each decision.
type slowStore struct {
	core.Store
	takes time.Duration
}

func (s slowStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	time.Sleep(s.takes)
	return s.Store.Take(ctx, step)
}

func TestElapsedIsTheStoresTimeWithoutWaiting(t *testing.T) {
	throughEveryMethod(t, func(t *testing.T, ask decider) {
		l, events := observed(core.Config{
			Store:  slowStore{core.NewMemoryStore(core.MemoryConfig{}), 7 * time.Millisecond},
			Limits: []core.Limit{core.LeakyBucket(1, time.Second).WithBurst(2)},
		})
		decide(t, l, "k", 2)
		_, err := ask(t.Context(), l, "k", 1)
		require.NoError(t, err)
		require.Len(t, *events, 2)
		assert.Equal(t, 7*time.Millisecond, (*events)[1].Elapsed)
	})
}

func TestObserveGetsTheCallersContextAndMayCallTheLimiter(t *testing.T) {
	throughEveryMethod(t, func(t *testing.T, ask decider) {
		ctx := contextFor(t, time.Hour)
		var l *core.Limiter
		var left int64
		l = core.MustNew(core.Config{Limits: hourlyLimits(1), Observe: func(got context.Context, e core.Event) {
			assert.Same(t, ctx, got)
			left = unitsLeft(t, l, e.Key)
		}})
		_, err := ask(ctx, l, "k", 3)
		require.NoError(t, err)
		assert.EqualValues(t, 7, left)
	})
}

// Fiber's strings lie in buffers that the next request overwrites.
func TestKeptKeysAreCopies(t *testing.T) {
	address := func(s string) uintptr { return reflect.ValueOf(s).Pointer() }
	key := strings.Repeat("a", 3)
	l, events := observed(core.Config{Limits: hourlyLimits(1)})
	ticket, err := l.Reserve(t.Context(), key, 1)
	require.NoError(t, err)
	_, err = l.Wait(t.Context(), key)
	require.NoError(t, err)

	for _, kept := range []string{ticket.Key(), (*events)[0].Key, (*events)[1].Key} {
		assert.Equal(t, key, kept)
		assert.NotEqual(t, address(key), address(kept))
	}
}

func TestEachPlansFirstEventHasItsRules(t *testing.T) {
	l, events := observed(core.Config{Limits: hourlyLimits(2)})
	single, err := l.Plan(hourlyLimits(1)...)
	require.NoError(t, err)
	shadow, err := l.Plan(core.Daily(1, nil).Shadow())
	require.NoError(t, err)
	var got [][]core.Rule
	for i, limiter := range []*core.Limiter{l.Member("ada"), l, single, shadow, shadow} {
		decide(t, limiter, "k", 1)
		got = append(got, (*events)[i].NewRules())
	}
	assert.Equal(t, [][]core.Rule{l.Rules(), nil, nil, shadow.Rules(), nil}, got)
}

func TestObserverCanTellABacklogFromAnOutage(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		store := newFaultyStore()
		l, events := observed(core.Config{Store: store, OnStoreError: mode, Limits: hourlyLimits(1)})
		for i, fault := range []error{core.ErrBacklog, context.DeadlineExceeded} {
			store.fail(fault)
			d, _ := l.Allow(t.Context(), "k")
			isBacklog := i == 0
			assert.ErrorIs(t, (*events)[i].Err, core.ErrUnavailable)
			assert.Equal(t, isBacklog, errors.Is((*events)[i].Err, core.ErrBacklog))
			assert.Equal(t, !isBacklog && mode != core.FailClosed, d.Allowed)
		}
	})
}
