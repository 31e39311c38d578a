package core_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// guest is one call of Enter, on a goroutine of its own in a bubble.
type guest struct {
	cancel  context.CancelFunc
	done    atomic.Bool
	release func()
	err     error
}

func enter(ctx context.Context, g *core.Gate, key string) *guest {
	ctx, cancel := context.WithCancel(ctx)
	v := &guest{cancel: cancel}
	go func() {
		v.release, v.err = g.Enter(ctx, key)
		v.done.Store(true)
	}()
	synctest.Wait()
	return v
}

// state is "waiting", "admitted", or the error's text.
func (v *guest) state() string {
	switch synctest.Wait(); {
	case !v.done.Load():
		return "waiting"
	case v.err != nil:
		return v.err.Error()
	}
	return "admitted"
}

func TestGateKeepsToItsWorkedExample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, guests := core.MustNewGate(core.GateConfig{Slots: 2, Queue: 3}), map[string]*guest{}
		for _, name := range []string{"a1", "a2", "a3", "a4", "b1", "b2"} {
			guests[name] = enter(t.Context(), g, name[:1])
		}
		assert.Equal(t, core.ErrOverloaded.Error(), guests["a3"].state())
		assert.Equal(t, core.GateStats{Slots: 2, Running: 2, Waiting: 3, Admitted: 2, Shed: 1}, g.Stats())
		for _, step := range [][2]string{{"a1", "b1"}, {"a2", "a4"}, {"b1", "b2"}} {
			ends, next := guests[step[0]], guests[step[1]]
			assert.Equal(t, "waiting", next.state(), step[1])
			ends.release()
			assert.Equal(t, "admitted", next.state(), step[1])
		}
	})
}

func TestEqualKeysTakeTurnsAtAGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 1})
		var order []string
		var wg sync.WaitGroup
		for _, name := range []string{"a1", "a2", "a3", "b1", "b2", "b3", "c1"} {
			wg.Go(func() {
				release, err := g.Enter(t.Context(), name[:1])
				assert.NoError(t, err)
				order = append(order, name)
				time.Sleep(time.Millisecond)
				release()
			})
			synctest.Wait()
		}
		wg.Wait()
		assert.Equal(t, []string{"a1", "b1", "c1", "a2", "b2", "a3", "b3"}, order)
	})
}

func TestGateDefaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 1})
		for range 1 + 1000 + 1 {
			enter(t.Context(), g, "k")
		}
		time.Sleep(500*time.Millisecond - 1)
		synctest.Wait()
		assert.Equal(t, core.GateStats{Slots: 1, Running: 1, Waiting: 1000, Admitted: 1, Shed: 1}, g.Stats())
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		assert.Equal(t, core.GateStats{Slots: 1, Running: 1, Admitted: 1, Shed: 1001}, g.Stats())
	})
}

func TestEndedContextGetsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 1})
		release, err := g.Enter(cancelledContext(t), "k")
		assert.ErrorIs(t, err, context.Canceled)
		release()

		enter(t.Context(), g, "k")
		start := time.Now()
		release, err = g.Enter(contextFor(t, time.Millisecond), "k")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Millisecond, time.Since(start))
		release()
		assert.Equal(t, core.GateStats{Slots: 1, Running: 1, Admitted: 1}, g.Stats())
	})
}

// This one runs on real time, so that releases, cancellations and timeouts race on all processors.
func TestGateLosesNoSlotInARace(t *testing.T) {
	const slots, callers, calls = 3, 16, 300
	g := core.MustNewGate(core.GateConfig{Slots: slots, Queue: 6, MaxWait: 200 * time.Microsecond})
	var running, admitted, shed atomic.Int64
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for range calls {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Duration(random.IntN(400))*time.Microsecond, cancel)
				switch release, err := g.Enter(ctx, fmt.Sprint(random.IntN(4))); {
				case err == nil:
					admitted.Add(1)
					assert.LessOrEqual(t, running.Add(1), int64(slots))
					time.Sleep(time.Duration(random.IntN(50)) * time.Microsecond)
					running.Add(-1)
					wg.Go(release)
					release()
				case errors.Is(err, core.ErrOverloaded):
					shed.Add(1)
				default:
					assert.ErrorIs(t, err, context.Canceled)
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, core.GateStats{Slots: slots, Admitted: admitted.Load(), Shed: shed.Load()}, g.Stats())
}

func TestFreeGateAllocatesTwiceAtMost(t *testing.T) {
	g := core.MustNewGate(core.GateConfig{Slots: 1})
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		release, _ := g.Enter(context.Background(), "k")
		release()
	}), 2.0)
	assert.EqualValues(t, 101, g.Stats().Admitted)
}

func TestBadGateConfigNamesTheFieldAndTheRemedy(t *testing.T) {
	for cfg, want := range map[core.GateConfig]string{
		{}:                                "GateConfig.Slots is 0, but must be at least 1: set it to",
		{Slots: -1}:                       "GateConfig.Slots is -1",
		{Slots: 1, MaxWait: -time.Second}: "GateConfig.MaxWait is -1s, but cannot be negative: leave it 0 for 500ms",
		{Slots: 1, Queue: -1}:             "GateConfig.Queue is -1, but cannot be negative: leave it 0 for 1000",
	} {
		_, err := core.NewGate(cfg)
		require.ErrorContains(t, err, want)
		assert.PanicsWithError(t, err.Error(), func() { core.MustNewGate(cfg) })
	}
}

func TestGateResolvesToNoLimiter(t *testing.T) {
	_, err := core.Resolve(core.MustNewGate(core.GateConfig{Slots: 1}))
	assert.ErrorContains(t, err, "is a Gate")
}
