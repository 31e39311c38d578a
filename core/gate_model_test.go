package core_test

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

// plainGate is a gate's rules as they are stated, with one list of requests and a scan for everything.
type plainGate struct {
	core.GateConfig
	requests   []*plainRequest // in order of arrival
	keyTurns   []string        // keys go to the back when they begin to wait, or what they have running changes
	served     map[string]bool // since the key began to wait
	overloaded bool
}

type plainRequest struct {
	key, state string // as guest.state has it
	priority   int
	ended      bool
	arrived    time.Time
	ctx        *slowToWake
	real       *guest
}

// slowToWake is a context that can end some time before its waiter notices, as on a busy processor.
type slowToWake struct {
	context.Context
	ended atomic.Bool
}

func (c *slowToWake) Err() error {
	if c.ended.Load() {
		return context.Canceled
	}
	return c.Context.Err()
}

func (r *plainRequest) runs() bool  { return r.state == "admitted" && !r.ended }
func (r *plainRequest) waits() bool { return r.state == "waiting" }

// all returns the requests of a key, or of every key for "", that pass the test.
func (m *plainGate) all(key string, test func(*plainRequest) bool) []*plainRequest {
	return slices.DeleteFunc(slices.Clone(m.requests), func(r *plainRequest) bool { return key != "" && r.key != key || !test(r) })
}

func (m *plainGate) running(key string) []*plainRequest { return m.all(key, (*plainRequest).runs) }
func (m *plainGate) waiting(key string) []*plainRequest { return m.all(key, (*plainRequest).waits) }

func (m *plainGate) toBack(key string) {
	m.keyTurns = append(slices.DeleteFunc(m.keyTurns, func(k string) bool { return k == key }), key)
}

func (m *plainGate) arrive(r *plainRequest) {
	if len(m.waiting(r.key)) == 0 {
		m.toBack(r.key)
		m.served[r.key] = false
	}
	m.requests = append(m.requests, r)
	m.fillSlots()
	if waiting := m.waiting(""); len(waiting) > m.Queue { // MinFunc returns the first of equals, which is the oldest.
		m.lose(slices.MinFunc(waiting, func(a, b *plainRequest) int {
			return cmp.Or(a.priority-b.priority, len(m.waiting(b.key))-len(m.waiting(a.key)))
		}), core.ErrOverloaded)
	}
}

func (m *plainGate) lose(r *plainRequest, reason error) {
	r.state, m.overloaded = reason.Error(), true
}

func (m *plainGate) mayStart(r *plainRequest) bool {
	further := len(m.all("", func(r *plainRequest) bool { return r.runs() && m.running(r.key)[0] != r }))
	spare := max(cmp.Or(m.Spare, m.Slots/8), 0)
	return r.waits() && len(m.running("")) < m.Slots && (len(m.running(r.key)) == 0 || further+1 <= m.Slots-spare-1)
}

func (m *plainGate) order(a, b *plainRequest) int {
	turn, age := slices.Index(m.keyTurns, a.key)-slices.Index(m.keyTurns, b.key), slices.Index(m.requests, a)-slices.Index(m.requests, b)
	switch rank := cmp.Or(b.priority-a.priority, len(m.running(a.key))-len(m.running(b.key))); {
	case rank != 0:
		return rank
	case !m.overloaded:
		return cmp.Or(turn, age)
	case m.served[a.key] && m.served[b.key]:
		return cmp.Or(turn, -age)
	case m.served[a.key]:
		return 1
	case m.served[b.key]:
		return -1
	}
	return -age
}

func (m *plainGate) fillSlots() {
	for len(m.all("", m.mayStart)) > 0 {
		if next := slices.MinFunc(m.all("", m.mayStart), m.order); next.ctx.ended.Load() {
			m.lose(next, context.Canceled)
		} else {
			next.state, m.served[next.key] = "admitted", true
			m.toBack(next.key)
		}
	}
	m.overloaded = m.overloaded && len(m.waiting("")) > 0
}

func (m *plainGate) stats() core.GateStats {
	inState := func(state string) int64 {
		return int64(len(m.all("", func(r *plainRequest) bool { return r.state == state })))
	}
	return core.GateStats{
		Slots: m.Slots, Running: len(m.running("")), Waiting: len(m.waiting("")),
		Admitted: inState("admitted"), Shed: inState(core.ErrOverloaded.Error()),
	}
}

// gateEvent is something that happens to a gate and its model alike. Its numbers pick a key or a request.
type gateEvent struct {
	kind           string
	a, b, priority int
}

func (m *plainGate) play(ctx context.Context, g *core.Gate, e gateEvent) {
	pick := func(from []*plainRequest, i int, do func(*plainRequest)) {
		if len(from) > 0 {
			do(from[i%len(from)])
		}
	}
	cancel := func(r *plainRequest) {
		if r.real.cancel(); r.waits() {
			m.lose(r, context.Canceled)
		}
	}
	release := func(r *plainRequest) {
		if r.real.release(); r.runs() {
			r.ended = true
			m.toBack(r.key)
		}
	}
	switch e.kind {
	case "arrive":
		key := string(rune('a' + min(e.a, e.b)%6))
		r := &plainRequest{key: key, state: "waiting", priority: e.priority, arrived: time.Now(), ctx: new(slowToWake), real: new(guest)}
		r.ctx.Context, r.real.cancel = context.WithCancel(ctx)
		r.real.enter(r.ctx, g, key, e.priority)
		m.arrive(r)
	case "release":
		pick(m.running(""), e.a, release)
	case "release again":
		pick(m.all("", func(r *plainRequest) bool { return !r.waits() }), e.a, release)
	case "cancel":
		pick(append(m.waiting(""), m.running("")...), e.a, cancel)
	case "cancel during a hand-over":
		pick(m.waiting(""), e.a, func(r *plainRequest) {
			r.ctx.ended.Store(true)
			pick(m.running(""), e.b, release)
			m.fillSlots()
			cancel(r)
		})
	case "resize":
		g.SetSlots(e.a % 10)
		m.Slots = max(e.a%10, 1)
	case "sleep":
		time.Sleep(time.Duration(e.a%4) * time.Second)
		for _, r := range m.waiting("") {
			if time.Since(r.arrived) >= m.MaxWait {
				m.lose(r, core.ErrOverloaded)
			}
		}
	}
	m.fillSlots()
	synctest.Wait()
}

func TestPropertyGateAgreesWithAPlainModel(t *testing.T) {
	kinds := slices.Concat(slices.Repeat([]string{"arrive"}, 8), slices.Repeat([]string{"release"}, 3),
		[]string{"release again", "cancel", "cancel during a hand-over", "resize", "sleep"})
	event := rapid.Custom(func(t *rapid.T) gateEvent {
		return gateEvent{
			rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.IntRange(0, 23).Draw(t, "a"), rapid.IntRange(0, 23).Draw(t, "b"),
			rapid.SampledFrom([]int{0, 0, 0, 0, 1, -1}).Draw(t, "priority"),
		}
	})
	seeded.Check(t, 200, func(rt *rapid.T) {
		m := &plainGate{served: map[string]bool{}, GateConfig: core.GateConfig{
			Slots: rapid.IntRange(1, 9).Draw(rt, "slots"), Spare: rapid.IntRange(-1, 3).Draw(rt, "spare"),
			Queue: rapid.IntRange(1, 12).Draw(rt, "queue"), MaxWait: 4 * time.Second,
		}}
		events := rapid.SliceOfN(event, 40, 80).Draw(rt, "events")

		type snapshot struct {
			Stats  core.GateStats
			States []string
		}
		var want, got []snapshot // They are compared outside the bubble, where rapid can shrink a failure.
		synctest.Test(t, func(t *testing.T) {
			g := core.MustNewGate(m.GateConfig)
			for _, e := range events {
				m.play(t.Context(), g, e)
				planned, actual := snapshot{Stats: m.stats()}, snapshot{Stats: g.Stats()}
				for _, r := range m.requests {
					planned.States, actual.States = append(planned.States, r.state), append(actual.States, r.real.state())
				}
				if want, got = append(want, planned), append(got, actual); !slices.Equal(planned.States, actual.States) {
					return
				}
			}
		})
		require.Equal(rt, want, got)
	})
}
