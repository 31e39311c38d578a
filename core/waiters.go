package core

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// No store says when another replica has given something back, so waiters look. All do so
// often enough to notice within a second, round trip included. The first in line for a
// place looks more often, since places come back all the time.
const (
	lookEvery         = 750 * time.Millisecond
	lookForPlaceEvery = 50 * time.Millisecond
)

// waiters wakes the callers who wait under a limiter's plans, when this process gives something back.
//
// Units that come back wake all who wait for their key, since their costs differ. A place wakes only the
// first in line for it, or each release would send a whole crowd to the store. Whoever leaves
// such a line wakes the next, so that a place is never left free because a call was missed.
type waiters struct {
	seed   maphash.Seed
	shared bool         // others may use the store too
	count  atomic.Int32 // spares the lock while nobody waits

	mu    sync.Mutex
	lines map[line][]*waiter // each with its oldest first
}

// line names what its waiters lack. It holds hashes, since a framework may reuse a key's buffer.
type line struct {
	key    uint64
	place  bool
	member uint64 // only for a place of a member's own
}

// waiter is one call that waits.
type waiter struct {
	all    *waiters
	woken  chan struct{} // holds one call, which may come while the waiter is awake
	line   line
	inLine bool
}

// lineFor returns the line for a request that was refused.
func (l *Limiter) lineFor(key string, req *request) line {
	forUnits, forPlace, forMembersPlace := l.family.waiters.linesOf(l.owner(key))
	switch {
	case req.full == nil:
		return forUnits
	case req.full.PerMember:
		return forMembersPlace
	}
	return forPlace
}

func (ws *waiters) linesOf(o memory.Owner) (forUnits, forPlace, forMembersPlace line) {
	key := maphash.String(ws.seed, o.Key)
	return line{key: key}, line{key: key, place: true}, line{key, true, maphash.String(ws.seed, o.Member)}
}

// orNew makes a waiter only when a call first has to wait.
func (ws *waiters) orNew(w *waiter) *waiter {
	if w != nil {
		return w
	}
	return &waiter{all: ws, woken: make(chan struct{}, 1)}
}

// sleep returns when the caller should ask again, which is after d at the latest. If the waiter
// is new to that line, it is at once: something may have come back since it was refused.
func (w *waiter) sleep(ctx context.Context, in line, d time.Duration) error {
	if !w.inLine || w.line != in {
		w.leave()
		w.join(in)
		return ctx.Err()
	}
	if w.all.shared {
		d = min(d, w.lookAfter())
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-w.woken:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (w *waiter) lookAfter() time.Duration {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.line.place && w.all.lines[w.line][0] == w {
		return lookForPlaceEvery
	}
	return lookEvery
}

func (w *waiter) join(in line) {
	ws := w.all
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.lines == nil {
		ws.lines = map[line][]*waiter{}
	}
	ws.count.Add(1)
	w.line, w.inLine, ws.lines[in] = in, true, append(ws.lines[in], w)
}

// leave can be called on a nil waiter.
func (w *waiter) leave() {
	if w == nil || !w.inLine {
		return
	}
	ws := w.all
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.count.Add(-1)
	w.inLine = false
	list := ws.lines[w.line]
	if len(list) == 1 {
		delete(ws.lines, w.line)
		return
	}
	copy(list[1:], list[:slices.Index(list, w)]) // It is mostly the oldest that leave.
	list[0], ws.lines[w.line] = nil, list[1:]
	if w.line.place {
		ws.wake(w.line)
	}
}

// unitsFreed is called after a refund, and placeFreed after a release. A Reset is both.
func (ws *waiters) unitsFreed(o memory.Owner) {
	if ws.count.Load() > 0 {
		forUnits, _, _ := ws.linesOf(o)
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.wake(forUnits)
	}
}

func (ws *waiters) placeFreed(o memory.Owner) {
	if ws.count.Load() > 0 {
		_, forPlace, forMembersPlace := ws.linesOf(o)
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.wake(forPlace)
		ws.wake(forMembersPlace)
	}
}

// wake needs the lock. In a line for a place, it stops at the first waiter that had not been woken.
func (ws *waiters) wake(in line) {
	for _, w := range ws.lines[in] {
		select {
		case w.woken <- struct{}{}:
			if in.place {
				return
			}
		default:
		}
	}
}
