package core

import (
	"context"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// waiters lets the callers who wait under a limiter's plans notice what comes back early.
//
// Those who lack the same thing stand in one line, with the smallest need first and equal needs
// in order of arrival. If there is no room for the first, there is none for the others. So when
// something comes back only the first asks the store, and a crowd costs no more than one caller.
// If it gets in, it alerts the next two, and so does each of them. By that doubling, a long
// line soon empties if there is room for all.
type waiters struct {
	seed   maphash.Seed
	shared bool         // others may use the store too
	count  atomic.Int32 // spares the lock while nobody waits

	mu       sync.Mutex
	lines    map[party]map[lack]*line
	arrivals uint64
}

// No store says when another replica has given something back, so the first in each line polls.
// It does so often enough to notice within a second, round trip included. For a place it polls
// more often, since places come back all the time.
const (
	pollEvery         = 850 * time.Millisecond
	pollForPlaceEvery = 50 * time.Millisecond

	forever time.Duration = math.MaxInt64
)

// Only this many at the front of a line are alerted. If thousands asked at once, their
// decisions would time out behind each other, and some would be counted all the same.
const mostAsking = 256

// party is a key, or one of its members. It holds hashes, since a framework may reuse a key's buffer.
type party struct{ key, member uint64 }

// lack is what a line waits for: room under a rule or, with the zero Rule, the end of a block.
type lack struct {
	Rule
	blockedMember uint64 // its hash
	inShare       bool   // FailLocal's counter refused, and not the store's

	// Each plan has its own line for places, named by a hash of its rules. The first in that
	// line keeps its turn while it waits for a rate, which must not hold up other plans.
	plan uint64
}

// spot says which line a caller belongs in, and where.
type spot struct {
	party party
	lack  lack
	need  int64 // how many units of the rule that it lacks
	cost  int64
}

type line struct {
	waiters []*waiter

	refused      bool      // the store itself has refused somebody in it
	failingSince time.Time // when the store began to fail those in it; zero once it decides again
}

func (l *line) noteFailure() {
	if l.failingSince.IsZero() {
		l.failingSince = time.Now()
	}
}

// wakening is why a waiter woke.
type wakening int

const (
	alerted wakening = iota // something may have come back
	polling
	due // its wait is over
)

// waiter is one call that waits.
type waiter struct {
	all     *waiters
	wakeUp  chan struct{} // holds one wake-up, which may come while the waiter is awake
	alerted bool          // it has had a wake-up, and has not gone back to sleep
	arrived uint64
	spot    spot
	line    *line // nil while it is in none

	woke       wakening
	quietUntil time.Time // until then, no early try follows one that is in doubt
}

// spotFor returns the spot of a request that r, one of the rules, has refused; or a block, if r is nil.
func (ws *waiters) spotFor(o memory.Owner, rules []rule, r *rule, cost int64) spot {
	key, member := ws.partiesOf(o)
	if r == nil { // A Reset of the key or of the member may lift it, and both alert the key's lines.
		return spot{party: key, lack: lack{blockedMember: member.member}}
	}
	at := spot{key, lack{Rule: r.Rule}, r.units(cost), cost}
	if r.PerMember {
		at.party = member
	}
	if r.InFlight {
		for i := range rules {
			at.lack.plan ^= maphash.Comparable(ws.seed, rules[i])
		}
	}
	return at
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
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.arrivals++
	return &waiter{all: ws, wakeUp: make(chan struct{}, 1), arrived: ws.arrivals}
}

// lineForPlaces returns a spot if callers already wait for one of the places that a request needs.
func (ws *waiters) lineForPlaces(o memory.Owner, rules []rule, cost int64) (spot, bool) {
	if ws.count.Load() == 0 {
		return spot{}, false
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for i := range rules {
		if rules[i].InFlight {
			if s := ws.spotFor(o, rules, &rules[i], cost); ws.lines[s.party][s.lack] != nil {
				return s, true
			}
		}
	}
	return spot{}, false
}

// freed is called after this process has given something back to an owner, or reset it.
// err is the store's, if that call failed and so may or may not have been carried out.
func (ws *waiters) freed(o memory.Owner, err error) {
	if ws.count.Load() == 0 {
		return
	}
	key, member := ws.partiesOf(o)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, p := range []party{key, member} {
		for _, l := range ws.lines[p] {
			if err != nil {
				l.noteFailure()
			}
			ws.alert(l, 1)
		}
	}
}

// alert wakes the first n who are not alerted already. The first in line always gets a wake-up:
// if it is asking right now, the store may have answered before the room was there.
func (ws *waiters) alert(l *line, n int) {
	front := 1 // The limiter's own memory answers at once, so they can go one by one, in exact order.
	if ws.shared {
		front = mostAsking
	}
	for i := 0; i < min(front, len(l.waiters)) && n > 0; i++ {
		w := l.waiters[i]
		if w.alerted && i > 0 {
			continue
		}
		if !w.alerted {
			w.alerted = true
			n--
		}
		select {
		case w.wakeUp <- struct{}{}:
		default:
		}
	}
}

// stand puts the waiter in a spot, unless it is there already. If that makes it the first, it is
// alerted: something may have come back since it was refused, and nobody else would ask.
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
	i := sort.Search(len(l.waiters), func(i int) bool {
		other := l.waiters[i]
		return other.spot.need > at.need || other.spot.need == at.need && other.arrived > w.arrived
	})
	w.spot, w.line, w.alerted, l.waiters = at, l, false, slices.Insert(l.waiters, i, w)
	if i == 0 {
		ws.alert(l, 1)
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
	if i == 0 || w.alerted {
		ws.alert(l, 2)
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
	start, whole := time.Now(), d
	w.all.mu.Lock()
	w.alerted = len(w.wakeUp) > 0
	isFirst := w.line.waiters[0] == w
	w.all.mu.Unlock()

	switch {
	case isFirst && w.spot.lack.InFlight: // Even in a store that is not shared, a lease can lapse.
		d = min(d, pollForPlaceEvery)
	case isFirst && w.all.shared:
		// Those who began to wait together should not all poll together. A store counts in whole
		// microseconds, so a finer time would make the last sleep end late.
		d = min(d, pollEvery-rand.N(pollEvery/8).Truncate(time.Microsecond))
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-w.wakeUp:
		w.woke = alerted
	case <-timer.C:
		w.woke = polling
	case <-ctx.Done():
	}
	if time.Since(start) >= whole {
		w.woke = due
	}
	return ctx.Err()
}

// pauseUntil returns how long to sleep after an early try or a look that changed nothing.
func (w *waiter) pauseUntil(promised time.Time) time.Duration {
	if w.spot.lack.InFlight {
		return forever
	}
	return time.Until(promised)
}

// isCheapest reports whether nobody in the line has a smaller cost.
func (w *waiter) isCheapest() bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	return !slices.ContainsFunc(w.line.waiters, func(other *waiter) bool { return other.spot.cost < w.spot.cost })
}

// noteStore records, for the whole line, that the store has just failed a try, or else refused it.
func (w *waiter) noteStore(failed bool) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if failed {
		w.line.noteFailure()
	} else {
		w.line.refused, w.line.failingSince = true, time.Time{}
	}
}

func (w *waiter) isStoreFailing() bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	return !w.line.failingSince.IsZero()
}

// isKnownFull reports whether a line for places still goes by the store's refusal, as it does early
// in an outage. FailLocal's share does not count the running requests until each has renewed its
// lease, and so would hand out their places a second time.
func (w *waiter) isKnownFull() bool {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	l := w.line
	return w.spot.lack.InFlight && l.refused && (l.failingSince.IsZero() || time.Since(l.failingSince) < allRenewedIn)
}
