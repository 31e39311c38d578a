package core_test

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// noon is where controlled clocks start.
func noon() time.Time { return time.Date(2030, time.January, 15, 12, 0, 0, 0, time.UTC) }

// limiterOf returns a limiter on a private memory store.
func limiterOf(limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Limits: limits})
}

func limiterIn(store core.Store, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Name: "test", Store: store, Limits: limits})
}

// underEveryKind runs test with a limit of each kind that holds n units.
func underEveryKind(t *testing.T, n int64, per time.Duration, test func(*testing.T, core.Limit)) {
	limits := map[string]core.Limit{
		"fixed":   core.FixedWindow(n, per),
		"sliding": core.SlidingWindow(n, per),
		"token":   core.TokenBucket(n, per),
		"leaky":   core.LeakyBucket(n, per).WithBurst(n),
		"daily":   core.Daily(n, nil),
		"weekly":  core.Weekly(n, nil),
		"monthly": core.Monthly(n, nil),
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		t.Run(name, func(t *testing.T) { test(t, limits[name]) })
	}
}

func decide(t *testing.T, l *core.Limiter, key string, cost int64) core.Decision {
	t.Helper()
	d, err := l.AllowN(t.Context(), key, cost)
	require.NoError(t, err)
	return d
}

// admittedOf makes tries requests of cost 1, and counts those that pass.
func admittedOf(t *testing.T, l *core.Limiter, key string, tries int) (admitted int) {
	t.Helper()
	for range tries {
		if decide(t, l, key, 1).Allowed {
			admitted++
		}
	}
	return admitted
}

// unitsLeft is what key has left of the first limit.
func unitsLeft(t *testing.T, l *core.Limiter, key string) int64 {
	t.Helper()
	usage, err := l.Usage(t.Context(), key)
	require.NoError(t, err)
	return usage[0].Remaining
}

// faultyStore is a memory store at the end of a line that can be cut.
type faultyStore struct {
	memory   *core.MemoryStore
	fault    atomic.Pointer[storeFault]
	impaired atomic.Bool
}

type storeFault struct {
	err error
	ran bool // the step was carried out, and only its reply was lost
}

func newFaultyStore() *faultyStore {
	return &faultyStore{memory: core.NewMemoryStore(core.MemoryConfig{Now: noon})}
}

func (s *faultyStore) fail(err error) { s.fault.Store(&storeFault{err: err}) }

func (s *faultyStore) loseReplies(err error) { s.fault.Store(&storeFault{err: err, ran: true}) }

func (s *faultyStore) heal() { s.fault.Store(nil) }

func (s *faultyStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	return s.send(ctx, step, s.memory.Take)
}

func (s *faultyStore) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	return s.send(ctx, step, s.memory.Adjust)
}

func (s *faultyStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	return s.send(ctx, step, s.memory.Peek)
}

func (s *faultyStore) Block(ctx context.Context, step core.Step) (core.Result, error) {
	return s.send(ctx, step, s.memory.Block)
}

func (s *faultyStore) Reset(ctx context.Context, step core.Step) error {
	_, err := s.send(ctx, step, func(ctx context.Context, step core.Step) (core.Result, error) {
		return core.Result{}, s.memory.Reset(ctx, step)
	})
	return err
}

func (s *faultyStore) send(
	ctx context.Context, step core.Step, method func(context.Context, core.Step) (core.Result, error),
) (core.Result, error) {
	if err := ctx.Err(); err != nil {
		return core.Result{}, err
	}
	fault := s.fault.Load()
	if fault != nil && !fault.ran {
		return core.Result{}, fault.err
	}
	result, err := method(ctx, step)
	if fault != nil {
		return core.Result{}, fault.err
	}
	if s.impaired.Load() {
		result.Source = core.SourceImpaired
	}
	return result, err
}

func cancelledContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func contextFor(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}
