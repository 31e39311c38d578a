package core

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// No store says when another replica has given something back, so the first in each line looks.
// It does so often enough to notice within a second, round trip included. For a place it looks
// more often, since places come back all the time.
const (
	lookEvery         = 850 * time.Millisecond
	lookForPlaceEvery = 50 * time.Millisecond
)

// waiters lets the callers who wait under a limiter's plans notice what comes back early.
//
// Those who lack the same thing stand in one line, with the smallest need first and equal needs
// in order of arrival. If there is no room for the first, there is none for the others. So only the
// first is woken when something comes back, and a crowd costs the store no more than one caller.
// If it leaves, it wakes the next two, and so do they: a whole line empties quickly if there is room.
type waiters struct {
	seed   maphash.Seed
	shared bool         // others may use the store too
	count  atomic.Int32 // spares the lock while nobody waits

	mu    sync.Mutex
	lines map[party]map[lack]*line
}

// party is a key, or one of its members. It holds hashes, since a framework may reuse a key's buffer.
type party struct{ key, member uint64 }

// lack is what a line waits for: room under a rule or, with the zero Rule, the end of a member's blocks.
type lack struct {
	Rule
	blocked uint64
}

// spot says which line a caller belongs in, and where.
type spot struct {
	party party
	lack  lack
	need  int64
}

type line struct {
	waiters []*waiter

	// fullUntil is how long the store's word stands, that no place is free.
	fullUntil time.Time
}

// waiter is one call that waits.
type waiter struct {
	all    *waiters
	woken  chan struct{} // holds one wake-up, which may come while the waiter is awake
	spot   spot
	line   *line // nil while it is in none
	called bool  // it has been woken, and has not gone back to sleep
}

// spotFor returns the spot of a request that r has refused, or a block if r is nil.
func (ws *waiters) spotFor(o memory.Owner, r *rule, cost int64) spot {
	key, member := ws.partiesOf(o)
	switch {
	case r == nil: // A Reset of the key or of the member may lift it, and both wake the key's lines.
		return spot{party: key, lack: lack{blocked: member.member}}
	case r.PerMember:
		return spot{member, lack{Rule: r.Rule}, r.units(cost)}
	}
	return spot{key, lack{Rule: r.Rule}, r.units(cost)}
}

func (ws *waiters) partiesOf(o memory.Owner) (key, member party) {
	hash := maphash.String(ws.seed, o.Key)
	return party{key: hash}, party{hash, maphash.String(ws.seed, o.Member)}
}

// orNew makes a waiter only when a call first has to wait.
func (ws *waiters) orNew(w *waiter) *waiter {
	if w != nil {
		return w
	}
	return &waiter{all: ws, woken: make(chan struct{}, 1)}
}

// lineForPlaces returns a spot if callers already wait for one of the places that a request needs.
func (ws *waiters) lineForPlaces(o memory.Owner, rules []rule) (spot, bool) {
	if ws.count.Load() == 0 {
		return spot{}, false
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for i := range rules {
		if rules[i].InFlight {
			if s := ws.spotFor(o, &rules[i], 1); ws.lines[s.party][s.lack] != nil {
				return s, true
			}
		}
	}
	return spot{}, false
}

// freed is called after this process has given something back to an owner, or reset it.
func (ws *waiters) freed(o memory.Owner) {
	if ws.count.Load() == 0 {
		return
	}
	key, member := ws.partiesOf(o)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, p := range []party{key, member} {
		for _, l := range ws.lines[p] {
			l.wake(1)
		}
	}
}

// wake calls the first n who have not been called yet. The first in line always asks once more,
// since a try that it has under way may have come too early.
func (l *line) wake(n int) {
	for i := 0; i < len(l.waiters) && n > 0; i++ {
		w := l.waiters[i]
		if w.called && i > 0 {
			continue
		}
		if !w.called {
			w.called = true
			n--
		}
		select {
		case w.woken <- struct{}{}:
		default:
		}
	}
}

// stand puts the waiter in a spot, unless it is there already. If that makes it the first, it is
// woken: something may have come back since it was refused, and nobody else would ask.
func (w *waiter) stand(at spot) {
	if w.line != nil && w.spot == at {
		return
	}
	w.leave()
	ws := w.all
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.count.Add(1)
	if ws.lines[at.party] == nil {
		ws.lines[at.party] = map[lack]*line{}
	}
	if ws.lines[at.party][at.lack] == nil {
		ws.lines[at.party][at.lack] = &line{}
	}
	l := ws.lines[at.party][at.lack]
	i := sort.Search(len(l.waiters), func(i int) bool { return l.waiters[i].spot.need > at.need })
	w.spot, w.line, w.called, l.waiters = at, l, false, slices.Insert(l.waiters, i, w)
	if i == 0 {
		l.wake(1)
	}
}

// leave can be called on a nil waiter.
func (w *waiter) leave() {
	if w == nil || w.line == nil {
		return
	}
	ws, l := w.all, w.line
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.count.Add(-1)
	i := slices.Index(l.waiters, w)
	copy(l.waiters[1:], l.waiters[:i]) // It is mostly the first that leave.
	w.line, l.waiters[0], l.waiters = nil, nil, l.waiters[1:]
	if i == 0 || w.called {
		l.wake(2)
	}
	if len(l.waiters) == 0 {
		delete(ws.lines[w.spot.party], w.spot.lack)
	}
	if len(ws.lines[w.spot.party]) == 0 {
		delete(ws.lines, w.spot.party)
	}
}

// sleep returns when the waiter should ask again, which is after d at the latest.
func (w *waiter) sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(min(d, w.lieDown()))
	defer timer.Stop()
	select {
	case <-w.woken:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// lieDown returns how long the waiter may sleep before it looks.
func (w *waiter) lieDown() time.Duration {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.called = len(w.woken) > 0
	switch {
	case w.line.waiters[0] != w:
		return anyDelay
	case w.spot.lack.InFlight: // Even in a store that is not shared, a lease can lapse.
		return lookForPlaceEvery
	case w.all.shared:
		// Those who began to wait together should not all look together. A store counts in whole
		// microseconds, so a finer time would make the last sleep end late.
		return lookEvery - rand.N(lookEvery/8).Truncate(time.Microsecond)
	}
	return anyDelay
}

// noteFull and isKnownFull carry the store's last refusal of a place to all who wait for it.
// It stands until this replica's running requests would be in its FailLocal share.
func (w *waiter) noteFull() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	w.line.fullUntil = time.Now().Add(renewEvery)
}

func (w *waiter) isKnownFull() bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	return time.Now().Before(w.line.fullUntil)
}
