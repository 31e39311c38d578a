package core_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// plainStore knows only the fields that a [core.Store] has to. It embeds a store that
// knows more, and so has its Extended method.
type plainStore struct{ *core.MemoryStore }

func plainOnClock(now func() time.Time) core.Store {
	return plainStore{core.NewMemoryStore(core.MemoryConfig{Now: now})}
}

func plainStep(step core.Step) core.Step {
	return core.Step{Limiter: step.Limiter, Key: step.Key, Charges: step.Charges, MaxDelay: step.MaxDelay}
}

func plainResult(r core.Result, err error) (core.Result, error) {
	for i := range r.Outcomes {
		r.Outcomes[i].Used = 0
	}
	return core.Result{Now: r.Now, Outcomes: r.Outcomes}, err
}

func (s plainStore) Take(ctx context.Context, step core.Step) (core.Result, error) {
	return plainResult(s.MemoryStore.Take(ctx, plainStep(step)))
}

func (s plainStore) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	return plainResult(s.MemoryStore.Peek(ctx, plainStep(step)))
}

func (s plainStore) Reset(ctx context.Context, step core.Step) error {
	return s.MemoryStore.Reset(ctx, plainStep(step))
}

func TestPlainStorePassesTheSuite(t *testing.T) {
	runStoreSuites(t, plainOnClock)
}

func TestPlainStoreIsRefusedByName(t *testing.T) {
	hourly := core.FixedWindow(5, time.Hour)
	for _, store := range []core.Store{plainOnClock(noon), struct{ core.Store }{memoryOnClock(noon)}} {
		l := limiterIn(store, hourly)
		for name, limit := range map[string]core.Limit{"PerMember": hourly.PerMember(), "WithBan": hourly.WithBan(time.Hour)} {
			_, err := core.New(core.Config{Name: "api", Store: store, Limits: []core.Limit{limit}})
			assert.ErrorContains(t, err, name)
			_, err = l.Plan(limit)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
		assert.ErrorIs(t, l.Block(t.Context(), "k", time.Hour), errors.ErrUnsupported)

		decide(t, l.Member("ada"), "k", 2)
		require.NoError(t, l.Member("ada").Reset(t.Context(), "k"))
		assert.EqualValues(t, 3, unitsLeft(t, l, "k"), "a member's Reset leaves the key's counters")
	}
}

func TestPointerToAnExtendedStoreIsOne(t *testing.T) {
	assert.NoError(t, limiterIn(&wrapper{memoryOnClock(noon)}, core.Daily(1, nil)).Block(t.Context(), "k", time.Hour))
}
