package core_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/storetest"
)

func TestMemoryStore(t *testing.T) {
	runStoreSuite(t, memoryOnClock)
}

// A struct that only embeds a store keeps its members and blocks, which the suite checks too.
func TestWrappedMemoryStore(t *testing.T) {
	runStoreSuite(t, wrappedMemoryOnClock)
}

func runStoreSuite(t *testing.T, onClock func(now func() time.Time) core.Store) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) core.Store { return onClock(now) })
}

func memoryOnClock(now func() time.Time) core.Store {
	return core.NewMemoryStore(core.MemoryConfig{Now: now})
}

// A Limiter calls a MemoryStore directly, but one behind a wrapper by its interface.
func wrappedMemoryOnClock(now func() time.Time) core.Store {
	return struct{ core.Store }{memoryOnClock(now)}
}

func TestTwoPlansInTurnAdmitTheLargerLimit(t *testing.T) {
	store, admitted := memoryOnClock(noon), 0
	large, small := limiterIn(store, core.TokenBucket(100, time.Hour)), limiterIn(store, core.TokenBucket(50, time.Hour))
	for range 5000 {
		admitted += admittedOf(t, large, "k", 1) + admittedOf(t, small, "k", 1)
	}
	assert.Equal(t, 100, admitted)
}

func TestMemoryStoreRejectsAStepThatNoLimiterWouldSend(t *testing.T) {
	token := core.Rule{Name: "a", Kind: core.KindToken, N: 1, Capacity: 1, Period: time.Second}
	with := func(change func(*core.Charge)) []core.Charge {
		c := core.Charge{Rule: token}
		change(&c)
		return []core.Charge{c}
	}
	store := core.NewMemoryStore(core.MemoryConfig{})
	for want, charges := range map[string][]core.Charge{
		"this has 0":       nil,
		"this has 9":       make([]core.Charge, 9),
		"two rules":        {{Rule: token}, {Rule: token}},
		"kind 0":           {{}},
		"n is 0":           with(func(c *core.Charge) { c.N = 0 }),
		"capacity -1":      with(func(c *core.Charge) { c.Capacity = -1 }),
		"period is 0s":     with(func(c *core.Charge) { c.Period = 0 }),
		"no time zone":     with(func(c *core.Charge) { c.Kind = core.KindDaily }),
		"over 100 years":   with(func(c *core.Charge) { c.Capacity = 1e12 }),
		"is out of range":  with(func(c *core.Charge) { c.Cost = math.MaxInt64 }),
		"cost of -9223372": with(func(c *core.Charge) { c.Cost = math.MinInt64 }),
	} {
		step := core.Step{Limiter: "test", Charges: charges}
		for _, method := range []func(context.Context, core.Step) (core.Result, error){store.Take, store.Adjust, store.Peek} {
			_, err := method(t.Context(), step)
			assert.ErrorContains(t, err, want)
		}
		assert.ErrorContains(t, store.Reset(t.Context(), step), want)
	}
	_, err := store.Take(t.Context(), core.Step{Charges: []core.Charge{{Rule: token, Cost: -1}}})
	assert.ErrorContains(t, err, "cost of -1")
	assert.Zero(t, store.Stats())
}
