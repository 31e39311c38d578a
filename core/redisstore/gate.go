package redisstore

import (
	"sync"
	"time"
)

const (
	// A key with crowdSize calls under way is crowded: its further calls travel
	// apart from other keys'. Past maxWindow, they wait for their turn.
	crowdSize = 8
	maxWindow = 256

	// Crowded keys share a track, which a few full windows would fill. So only ownPlaces
	// of a window are the key's own, and for the rest all keys share sharedPlaces.
	ownPlaces    = 32
	sharedPlaces = 256
)

// gates bounds how many calls each key has under way, so that a key's backlog
// delays only itself. It holds nothing for a key that has no calls.
type gates struct {
	timeout time.Duration

	mu     sync.Mutex
	byKey  map[identity]*gate
	places int // of all keys
	shared int // the shared places that are taken
}

type gate struct {
	window   int  // how many calls may be under way
	underWay int  // decisions
	passing  int  // other calls, which must not keep decisions out
	hadCrowd bool // at some time since the key last had no calls
	backlog  queue[*place]
}

// place is one call's stay at a gate.
type place struct {
	gates   *gates
	id      identity
	gate    *gate
	arrived time.Time

	// turn is nil if the call need not wait, and otherwise is closed when it may go on.
	turn        chan struct{}
	crowded     bool
	amongOthers bool // other calls, of any key, were under way

	passes bool

	inside, left bool // guarded by gates.mu
}

func newGates(timeout time.Duration) *gates {
	return &gates{timeout: timeout, byKey: map[identity]*gate{}}
}

// enter gives a decision its place, and sets the key's window.
func (gs *gates) enter(id identity, window int, arrived time.Time) *place {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	pl := gs.newPlace(id)
	g := pl.gate
	g.window, pl.arrived = window, arrived
	gs.admit(g)
	if gs.hasRoom(g) {
		gs.letIn(pl)
	} else {
		pl.turn, g.hadCrowd = make(chan struct{}), true
		g.backlog.push(pl)
	}
	return pl
}

// pass gives a place that never has to wait.
func (gs *gates) pass(id identity) *place {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	pl := gs.newPlace(id)
	pl.passes = true
	pl.gate.passing++
	return pl
}

func (gs *gates) newPlace(id identity) *place {
	g := gs.byKey[id]
	if g == nil {
		g = &gate{window: maxWindow, backlog: queue[*place]{timeout: gs.timeout}}
		gs.byKey[id] = g
	}
	gs.places++
	crowded := g.underWay+g.passing >= crowdSize
	g.hadCrowd = g.hadCrowd || crowded
	return &place{gates: gs, id: id, gate: g, crowded: crowded, amongOthers: gs.places > 1}
}

// admit lets in as many of the backlog as the window has room for.
func (gs *gates) admit(g *gate) {
	for g.backlog.len() > 0 && gs.hasRoom(g) {
		next := g.backlog.pop(time.Now())
		gs.letIn(next)
		close(next.turn)
	}
}

func (gs *gates) hasRoom(g *gate) bool {
	return g.underWay < g.window && (g.underWay < ownPlaces || gs.shared < sharedPlaces)
}

func (gs *gates) letIn(pl *place) {
	pl.inside = true
	if pl.gate.underWay++; pl.gate.underWay > ownPlaces {
		gs.shared++
	}
}

// resize sets the key's window, after a wait in which more was learnt of the key.
func (pl *place) resize(window int) {
	pl.gates.mu.Lock()
	defer pl.gates.mu.Unlock()
	pl.crowded = pl.gate.underWay > crowdSize
	pl.gate.window = window
	pl.gates.admit(pl.gate)
}

func (pl *place) hasMetCrowd() bool {
	pl.gates.mu.Lock()
	defer pl.gates.mu.Unlock()
	return pl.gate.hadCrowd
}

func (pl *place) leave() {
	gs, g := pl.gates, pl.gate
	gs.mu.Lock()
	defer gs.mu.Unlock()
	pl.left = true
	gs.places--
	switch {
	case pl.passes:
		g.passing--
	case pl.inside:
		if g.underWay--; g.underWay >= ownPlaces {
			gs.shared--
		}
	default:
		return
	}
	if gs.admit(g); g.underWay+g.passing == 0 {
		delete(gs.byKey, pl.id)
	}
}

func (pl *place) waitingSince() time.Time { return pl.arrived }

func (pl *place) isAbandoned() bool { return pl.left }
