package core_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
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

func enter(ctx context.Context, g *core.Gate, key string) *guest { return enterAt(ctx, g, key, 0) }

func enterAt(ctx context.Context, g *core.Gate, key string, priority int) *guest {
	ctx, cancel := context.WithCancel(ctx)
	v := &guest{cancel: cancel}
	v.enter(ctx, g, key, priority)
	return v
}

func (v *guest) enter(ctx context.Context, g *core.Gate, key string, priority int) {
	go func() {
		v.release, v.err = g.EnterAt(ctx, key, priority)
		v.done.Store(true)
	}()
	synctest.Wait()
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

// lobby plays steps at a gate, in a bubble. A guest is named for its key, as "a1" is for "a".
type lobby struct {
	*core.Gate
	t      *testing.T
	names  []string
	guests map[string]*guest
}

func inLobby(t *testing.T, cfg core.GateConfig, test func(*testing.T, *lobby)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &lobby{Gate: core.MustNewGate(cfg), t: t, guests: map[string]*guest{}})
	})
}

func (l *lobby) come(priority int, names string) {
	for name := range strings.FieldsSeq(names) {
		l.names, l.guests[name] = append(l.names, name), enterAt(l.t.Context(), l.Gate, name[:1], priority)
	}
}

func (l *lobby) in(state string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return l.guests[name].state() != state }), " ")
}

func (l *lobby) end(name string) {
	l.guests[name].release()
	l.names = slices.DeleteFunc(l.names, func(other string) bool { return other == name })
}

// drain ends each request of a gate with one slot, and returns the order in which they had it.
func (l *lobby) drain() string {
	var order []string
	for name := l.in("admitted"); name != ""; name = l.in("admitted") {
		order = append(order, name)
		l.end(name)
	}
	return strings.Join(order, " ")
}

func TestGateKeepsToItsWorkedExample(t *testing.T) {
	inLobby(t, core.GateConfig{Slots: 3, Spare: 1, Queue: 4}, func(t *testing.T, l *lobby) {
		for _, step := range []struct{ comes, ends, running, waiting string }{
			{"a1 a2 a3 a4", "", "a1 a2", "a3 a4"},
			{"b1", "", "a1 a2 b1", "a3 a4"},
			{"", "a1", "a2 a3 b1", "a4"},
			{"a5 a6 c1", "", "a2 a3 b1", "a4 a5 a6 c1"},
			{"a7", "", "a2 a3 b1", "a5 a6 c1 a7"},
			{"", "a2", "a3 b1 c1", "a5 a6 a7"},
			{"", "b1", "a3 c1 a7", "a5 a6"},
		} {
			if l.come(0, step.comes); step.ends != "" {
				l.end(step.ends)
			}
			assert.Equal(t, []string{step.running, step.waiting}, []string{l.in("admitted"), l.in("waiting")}, step)
		}
		assert.Equal(t, "a4", l.in(core.ErrOverloaded.Error()))
		assert.Equal(t, core.GateStats{Slots: 3, Running: 3, Waiting: 2, Admitted: 6, Shed: 1}, l.Stats())
	})
}

func TestGateServesTheNewestFromItsFirstLossUntilItsQueueIsEmpty(t *testing.T) {
	for name, lose := range map[string]func(*lobby){
		"a client leaves":   func(l *lobby) { l.guests["a1"].cancel() },
		"a wait runs out":   func(*lobby) { time.Sleep(400 * time.Millisecond) },
		"the queue is full": func(l *lobby) { l.come(-1, "z1") },
	} {
		t.Run(name, func(t *testing.T) {
			inLobby(t, core.GateConfig{Slots: 1, Queue: 6}, func(t *testing.T, l *lobby) {
				l.come(0, "x1 a1")
				time.Sleep(100 * time.Millisecond)
				l.come(0, "a2 a3 b1 b2 c1")
				lose(l)
				assert.Equal(t, "x1 c1 b2 a3 b1 a2", strings.TrimSuffix(l.drain(), " a1"))
				l.come(0, "x2 a4 a5 b3")
				assert.Equal(t, "x2 a4 b3 a5", l.drain())
			})
		})
	}
}

func TestHighestPriorityIsServedFirstAndShedLast(t *testing.T) {
	inLobby(t, core.GateConfig{Slots: 1, Queue: 5}, func(t *testing.T, l *lobby) {
		l.come(0, "x1 a1")
		l.come(math.MinInt, "b1")
		l.come(math.MaxInt, "a2 a3")
		l.come(1, "c1")
		assert.Equal(t, "x1 a2 a3 c1 a1 b1", l.drain())

		l.come(1, "x2 a4 a5 a6 a7")
		l.come(0, "b2 c2")
		l.come(-1, "d1")
		assert.Equal(t, "b2 d1", l.in(core.ErrOverloaded.Error()))
	})
}

func TestOneKeyAloneGetsAllButTheSpareSlots(t *testing.T) {
	for _, tc := range []struct{ slots, spare, gets int }{{7, 0, 7}, {8, 0, 7}, {23, 0, 21}, {64, 0, 56}, {64, -1, 64}, {8, 3, 5}, {8, 8, 1}, {8, math.MaxInt, 1}} {
		inLobby(t, core.GateConfig{Slots: tc.slots, Spare: tc.spare}, func(t *testing.T, l *lobby) {
			for range 100 {
				enterAt(t.Context(), l.Gate, "heavy", 1)
			}
			assert.Equal(t, tc.gets, l.Stats().Running, tc)
			for i := range tc.slots - tc.gets {
				assert.Equal(t, "admitted", enter(t.Context(), l.Gate, fmt.Sprint(i)).state(), "whatever its priority")
			}
			assert.Equal(t, "waiting", enter(t.Context(), l.Gate, "one more").state())
		})
	}
}

// No handler here ever blocks. Unless each yields, it ends before the next arrives, and the light key is served last.
func TestRequestsThatOnlyComputeQueueInTheGate(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		const heavy = 200
		g := core.MustNewGate(core.GateConfig{Slots: 4})
		var arrived, served atomic.Int64
		var wg sync.WaitGroup
		for range heavy + 1 {
			wg.Go(func() {
				key := "heavy"
				if arrived.Add(1) > heavy {
					key = "light"
				}
				release, err := g.Enter(t.Context(), key)
				defer release()
				if place := served.Add(1); assert.NoError(t, err) && key == "light" {
					assert.Less(t, place, int64(heavy/2))
				}
			})
		}
		wg.Wait()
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
				switch release, err := g.EnterAt(ctx, fmt.Sprint(random.IntN(4)), random.IntN(2)); {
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
		{Slots: 1, Target: -time.Second}:  "GateConfig.Target is -1s, but cannot be negative: set it to about a third",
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
