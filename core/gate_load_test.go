package core_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

// traffic is requests that come at random. Those of its first second are not counted.
type traffic struct {
	perSecond, keys int // With no keys, each request has a new one.
	priority        int
	work            func() // Default: 20 ms.

	sent, useful atomic.Int64
}

func (tr *traffic) served() float64 { return float64(tr.useful.Load()) / float64(tr.sent.Load()) }

// sendTo needs a bubble. A reply is useful if it comes within the clients' patience, after which they hang up.
func sendTo(g *core.Gate, patience, length time.Duration, all ...*traffic) {
	var wg sync.WaitGroup
	start := time.Now()
	for i, tr := range all {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for n := 0; time.Since(start) < time.Second+length; n++ {
				key := fmt.Sprint(i, "/", n)
				if tr.keys > 0 {
					key = fmt.Sprint(i, "/", random.IntN(tr.keys))
				}
				counted := time.Since(start) >= time.Second
				wg.Go(func() { tr.send(g, key, patience, counted) })
				time.Sleep(time.Duration(random.ExpFloat64() / float64(tr.perSecond) * float64(time.Second)))
			}
		})
	}
	wg.Wait()
}

func (tr *traffic) send(g *core.Gate, key string, patience time.Duration, counted bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	release, err := g.EnterAt(ctx, key, tr.priority)
	defer release()
	switch {
	case err != nil:
	case tr.work != nil:
		tr.work()
	default:
		time.Sleep(20 * time.Millisecond)
	}
	if counted {
		if tr.sent.Add(1); err == nil && ctx.Err() == nil {
			tr.useful.Add(1)
		}
	}
}

// The gate can serve 800 a second, and 700 to one key.
func TestGateServesClientsThatGiveUpBeforeMaxWait(t *testing.T) {
	for name, tc := range map[string]struct{ keys, light, useful int }{
		"one key":                           {1, 0, 670},
		"twenty keys, and fifty light ones": {20, 100, 760},
		"a new key each time":               {0, 0, 760},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				all, light := []*traffic{{perSecond: 1600, keys: tc.keys}}, &traffic{perSecond: tc.light, keys: 50}
				if tc.light > 0 {
					all = append(all, light)
				}
				sendTo(core.MustNewGate(core.GateConfig{Slots: 16}), 300*time.Millisecond, 10*time.Second, all...)
				assert.Greater(t, int(all[0].useful.Load()+light.useful.Load())/10, tc.useful)
				if tc.light > 0 {
					assert.Greater(t, light.served(), 0.99)
				}
			})
		})
	}
}

func TestGateServesCheckoutsBeforeBrowsing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checkouts, browsing := &traffic{perSecond: 320, keys: 5, priority: 1}, &traffic{perSecond: 2400, keys: 5000}
		sendTo(core.MustNewGate(core.GateConfig{Slots: 16}), time.Second, 5*time.Second, checkouts, browsing)
		assert.Greater(t, checkouts.served(), 0.99)
		assert.Greater(t, (checkouts.useful.Load()+browsing.useful.Load())/5, int64(760))
	})
}

// Under a Target the stalled requests must not make the gate grow until they have the whole pool.
func TestStalledUploadsShutNobodyElseOut(t *testing.T) {
	for _, cfg := range []core.GateConfig{{Slots: 64}, {Slots: 16, Target: 333 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			pool := make(chan struct{}, 100)
			holding := func(d time.Duration) func() {
				return func() {
					pool <- struct{}{}
					time.Sleep(d)
					<-pool
				}
			}
			stalled := &traffic{perSecond: 200, keys: 1, work: holding(time.Minute)}
			others := &traffic{perSecond: 100, keys: 50, work: holding(20 * time.Millisecond)}
			sendTo(core.MustNewGate(cfg), time.Second, 150*time.Second, stalled, others)
			assert.Greater(t, others.served(), 0.99, "%+v", cfg)
		})
	}
}

// The key has shown that it can use the slots, and then stalls. As those requests end they make the gate shrink, to below what the key still holds.
func TestGateThatShrinksKeepsItsSpareSlotsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 16, Target: 333 * time.Millisecond})
		sendTo(g, time.Second, 2*time.Second, &traffic{perSecond: 4000, keys: 1, work: func() { time.Sleep(200 * time.Millisecond) }})
		stalled, others := &traffic{perSecond: 200, keys: 1, work: func() { time.Sleep(20 * time.Second) }}, &traffic{perSecond: 100, keys: 50}
		sendTo(g, time.Second, time.Minute, stalled, others)
		assert.Greater(t, others.served(), 0.99)
	})
}

func TestGateGrowsForAKeyOfWhichAFewRequestsAreLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n atomic.Int64
		mixed := &traffic{perSecond: 500, keys: 1, work: func() {
			if time.Sleep(20 * time.Millisecond); n.Add(1)%100 == 0 {
				time.Sleep(30 * time.Second)
			}
		}}
		sendTo(core.MustNewGate(core.GateConfig{Slots: 16, Target: 333 * time.Millisecond}), time.Second, 40*time.Second, mixed)
		assert.Greater(t, mixed.served(), 0.98, "all but the long ones")
	})
}

func TestKeyWhoseRequestsComeTooLateGetsNoneOfTheGrowth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 16, Target: 333 * time.Millisecond})
		var before, after core.GateStats
		time.AfterFunc(30*time.Second, func() {
			before = g.Stats()
			g.SetSlots(1000)
			after = g.Stats()
		})
		sendTo(g, time.Second, 30*time.Second,
			&traffic{perSecond: 200, keys: 1, work: func() { time.Sleep(2 * time.Second) }}, &traffic{perSecond: 1000, keys: 1000, work: func() {}})
		assert.Equal(t, 17, before.Running)
		assert.Less(t, before.Slots, 100)
		assert.Positive(t, before.Waiting)
		assert.Zero(t, after.Waiting, "but it may have what SetSlots gives")
	})
}

func TestGateWithoutSpareSlotsGrowsForOneKey(t *testing.T) {
	inLobby(t, core.GateConfig{Slots: 1, Target: time.Second}, func(t *testing.T, l *lobby) {
		l.come(0, "a1 a2 a3 a4 a5 a6 a7 a8")
		for range 5 {
			time.Sleep(50 * time.Millisecond)
			l.end(l.in("admitted"))
		}
		assert.Equal(t, "a6 a7 a8", l.in("admitted"))
	})
}

func TestGateWithATargetFollowsItsBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, workers := core.MustNewGate(core.GateConfig{Slots: 16, Target: 300 * time.Millisecond}), make(chan struct{}, 100)
		for _, phase := range []struct {
			work         time.Duration
			useful, size int // The size is that at which a request takes about the Target.
		}{{100 * time.Millisecond, 1000, 300}, {250 * time.Millisecond, 400, 120}, {100 * time.Millisecond, 1000, 300}} {
			work := func() {
				workers <- struct{}{}
				time.Sleep(phase.work)
				<-workers
			}
			sendTo(g, time.Second, 4*time.Second, &traffic{perSecond: 1500, keys: 200, work: work})
			settled := &traffic{perSecond: 1500, keys: 200, work: work}
			sendTo(g, time.Second, 5*time.Second, settled)
			assert.Greater(t, int(settled.useful.Load())/5, phase.useful*9/10, phase)
			assert.InEpsilon(t, phase.size, g.Stats().Slots, 0.25, phase)
		}
	})
}

func TestSlotsIsTheLeastSizeUnderATarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.MustNewGate(core.GateConfig{Slots: 16, Target: 100 * time.Millisecond})
		sizeAfter := func(perSecond int, work time.Duration) int {
			sendTo(g, time.Second, 5*time.Second, &traffic{perSecond: perSecond, keys: 1, work: func() { time.Sleep(work) }})
			return g.Stats().Slots
		}
		assert.Equal(t, 16, sizeAfter(50, 20*time.Millisecond), "nobody has had to wait")
		assert.Greater(t, sizeAfter(2000, 20*time.Millisecond), 40)
		assert.Equal(t, 16, sizeAfter(200, 400*time.Millisecond))

		g.SetSlots(4)
		assert.Equal(t, 4, g.Stats().Slots)
		assert.Equal(t, 4, sizeAfter(200, 400*time.Millisecond))
		size := sizeAfter(2000, 20*time.Millisecond)
		assert.Greater(t, size, 40)
		for range size {
			enter(t.Context(), g, "heavy")
		}
		assert.Equal(t, size-size/8, g.Stats().Running, "the spare slots follow the size")
	})
}

func TestFixedGateStartsNothingAboveItsSize(t *testing.T) {
	inLobby(t, core.GateConfig{Slots: 8, Spare: 2}, func(t *testing.T, l *lobby) {
		l.come(0, "a1 a2 a3 a4 a5")
		l.SetSlots(4)
		l.come(0, "b1")
		assert.Equal(t, "b1", l.in("waiting"))
	})
}

// Each request here takes 50 ms, so a round is five of them, and one in which somebody has waited doubles the size.
func TestGateGrowsAfterAnyRoundInWhichARequestWaited(t *testing.T) {
	cfg := core.GateConfig{Slots: 2, Spare: 99, MaxWait: time.Hour, Target: time.Second}
	serve := func(l *lobby, requests int) {
		for range requests {
			l.come(0, "b1")
			time.Sleep(50 * time.Millisecond)
			l.end("b1")
		}
	}
	inLobby(t, cfg, func(t *testing.T, l *lobby) {
		l.come(0, "a1 a2")
		serve(l, 10)
		assert.Equal(t, 11, l.Stats().Slots, "a2 has waited through two rounds")
		l.guests["a2"].cancel()
	})
	inLobby(t, cfg, func(t *testing.T, l *lobby) {
		l.come(0, "a1 a2")
		l.guests["a2"].cancel()
		serve(l, 10)
		assert.Equal(t, 5, l.Stats().Slots, "a2 left before any request had ended")

		l.come(0, "a3")
		serve(l, 4)
		l.guests["a3"].cancel()
		l.SetSlots(3)
		serve(l, 5)
		assert.Equal(t, 3, l.Stats().Slots, "SetSlots begins a new round")
	})
}
