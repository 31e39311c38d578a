package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/fair"
	"github.com/sluice/sluice/core/internal/sizing"
	"github.com/sluice/sluice/internal/holders"
)

// ErrOverloaded means that a [Gate] shed a request: it had waited too long for a
// slot, or the queue was full.
var ErrOverloaded = errors.New("sluice: overloaded")

const (
	defaultMaxWait = 500 * time.Millisecond
	defaultQueue   = 1000
	slotsPerSpare  = 8
)

// GateConfig configures a [Gate]. Only Slots is required.
type GateConfig struct {
	// Slots is how many requests run at once. With a Target, it is the size that the gate starts
	// at and never goes below. Without, take it from the scarcest thing behind the handler,
	// such as a database's pool of connections.
	Slots int

	// MaxWait is the longest wait for a slot. Default: 500 ms.
	MaxWait time.Duration

	// Queue is the most requests that wait, of all keys together. Default: 1,000.
	Queue int

	// Spare is how many slots are kept for keys that have nothing running, so that one client
	// cannot fill the gate. Negative means none. Default: an eighth of the present size, rounded down.
	Spare int

	// Target makes the gate size itself: it grows beyond Slots while handlers finish within this
	// on average, and shrinks when they do not. Take about a third of the time after which
	// clients give up. Default: none, so the size stays at Slots.
	Target time.Duration
}

// GateStats is a snapshot of a [Gate].
type GateStats struct {
	// Slots is the present size, which changes under a [GateConfig.Target].
	Slots, Running, Waiting int

	// Admitted counts the requests that got a slot, and Shed those that got
	// [ErrOverloaded]. A request whose context ended first is in neither.
	Admitted, Shed int64
}

// Gate bounds how many requests run at once in this process, and shares those slots
// fairly between keys. Unlike a rate, it goes on protecting a backend that slows down.
//
//   - A freed slot goes to the highest priority, and then to the waiting key that has the fewest running.
//   - Requests go in order of arrival. But once one has waited in vain, the newest go first
//     until the queue is empty, since their clients are the likeliest still to be there.
//   - One key cannot have the spare slots, which by default are an eighth: see [GateConfig.Spare].
//   - A full queue sheds the lowest priority. Within that, the key with the most waiting loses its oldest.
//
// A *Gate is a [Policy], and is one set of slots wherever it is mounted. Make one with
// [NewGate]. It is safe for concurrent use. It remembers a key, as a hash, only while
// that has something running or waiting. It has no goroutine, and there is nothing to close.
type Gate struct {
	*keeper

	maxWait time.Duration
	spare   int
	seed    maphash.Seed // secret, so that no client can choose keys that collide
	made    time.Time

	mu             sync.Mutex
	queue          *fair.Queue[*entrant]
	sizer          *sizing.Sizer // nil without a Target
	least          int
	admitted, shed int64
}

// entrant is a request that waits for a slot.
type entrant struct {
	ctx context.Context

	// Whoever takes it out of the queue sends one answer, under the gate's lock. Nil is a slot.
	answer chan error
}

// NewGate returns a gate, or an error that names what is wrong with cfg.
func NewGate(cfg GateConfig) (*Gate, error) {
	switch {
	case cfg.Slots < 1:
		return nil, fmt.Errorf("sluice: GateConfig.Slots is %d, but must be at least 1: "+
			"set it to how many requests may run at once, such as the size of the database's pool", cfg.Slots)
	case cfg.MaxWait < 0:
		return nil, fmt.Errorf("sluice: GateConfig.MaxWait is %v, but cannot be negative: leave it 0 for %v", cfg.MaxWait, defaultMaxWait)
	case cfg.Queue < 0:
		return nil, fmt.Errorf("sluice: GateConfig.Queue is %d, but cannot be negative: leave it 0 for %d", cfg.Queue, defaultQueue)
	case cfg.Target < 0:
		return nil, fmt.Errorf("sluice: GateConfig.Target is %v, but cannot be negative: "+
			"set it to about a third of the time after which clients give up, or leave it 0 for a fixed size", cfg.Target)
	}
	g := &Gate{
		keeper:  holders.NewKeeper(),
		maxWait: cmp.Or(cfg.MaxWait, defaultMaxWait), spare: cfg.Spare, seed: maphash.MakeSeed(), made: time.Now(),
		queue: fair.New[*entrant](cmp.Or(cfg.Queue, defaultQueue)), least: cfg.Slots,
	}
	if cfg.Target > 0 {
		g.sizer = sizing.New(cfg.Target)
		g.queue.SetLeast(g.least)
	}
	g.resize(cfg.Slots)
	return g, nil
}

// MustNewGate is [NewGate] for a configuration in the source: it panics on an error.
func MustNewGate(cfg GateConfig) *Gate {
	g, err := NewGate(cfg)
	if err != nil {
		panic(err)
	}
	return g
}

// Enter is [Gate.EnterAt] with a priority of 0.
func (g *Gate) Enter(ctx context.Context, key string) (release func(), err error) {
	return g.EnterAt(ctx, key, 0)
}

// EnterAt waits for a slot, which is key's until release is called. Calling that again
// does nothing. The end of ctx ends the wait, but frees no slot. A higher priority is
// served sooner and shed later; any number will do, negative ones too.
//
// The error is [ErrOverloaded] or ctx's, and then release does nothing.
func (g *Gate) EnterAt(ctx context.Context, key string, priority int) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return func() {}, err
	}
	id := fair.Key(maphash.String(g.seed, key))
	if e := g.arrive(ctx, id, priority); e != nil {
		if err := g.await(id, e); err != nil {
			return func() {}, err
		}
	}
	start, released := g.now(), false
	// A handler that only computes would otherwise end before Go had read the next request. Requests
	// would then queue for the processor, where nothing is fair or shed, and not here.
	runtime.Gosched()
	yielded := g.now() - start
	return func() {
		stay := sizing.Stay{Start: start, End: g.now(), Yielded: yielded}
		g.mu.Lock()
		defer g.mu.Unlock()
		if !released {
			released = true
			g.end(id, stay)
		}
	}, nil
}

// now reads the clock only for a gate that sizes itself.
func (g *Gate) now() time.Duration {
	if g.sizer == nil {
		return 0
	}
	return time.Since(g.made)
}

// arrive returns nil if the request has a slot at once.
func (g *Gate) arrive(ctx context.Context, key fair.Key, priority int) *entrant {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue.Start(key) {
		g.admitted++
		return nil
	}
	e := &entrant{ctx, make(chan error, 1)}
	if loser, full := g.queue.Wait(key, priority, e); full {
		g.turnAway(loser)
	}
	if g.sizer != nil && g.queue.NeedsSlots() {
		g.sizer.Waited()
	}
	return e
}

func (g *Gate) end(key fair.Key, stay sizing.Stay) {
	if g.sizer != nil {
		if g.queue.NeedsSlots() { // The request may have come in an earlier round.
			g.sizer.Waited()
		}
		g.resize(g.sizer.Ended(stay, g.queue.Slots, g.queue.Running))
	}
	g.queue.End(key, g.sizer != nil && g.sizer.InTime(stay))
	g.handOver()
}

func (g *Gate) resize(slots int) {
	g.queue.Slots = max(slots, g.least)
	g.queue.Spare = max(cmp.Or(g.spare, g.queue.Slots/slotsPerSpare), 0)
}

func (g *Gate) await(key fair.Key, e *entrant) error {
	timer := time.NewTimer(g.maxWait)
	defer timer.Stop()
	select {
	case err := <-e.answer:
		return err
	case <-timer.C:
	case <-e.ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue.Leave(key, e) { // Otherwise it has just been answered, and that stands.
		g.turnAway(e)
	}
	return <-e.answer
}

// handOver gives out the free slots. A request whose context has ended gets none, even
// if its goroutine has not yet had the processor to leave the queue.
func (g *Gate) handOver() {
	for key, e, ok := g.queue.Next(); ok; key, e, ok = g.queue.Next() {
		if e.ctx.Err() != nil {
			g.queue.Lost()
			g.turnAway(e)
			continue
		}
		g.queue.Start(key)
		g.admitted++
		e.answer <- nil
	}
}

func (g *Gate) turnAway(e *entrant) {
	err := e.ctx.Err()
	if err == nil || errors.Is(context.Cause(e.ctx), ErrOverloaded) {
		err = ErrOverloaded
		g.shed++
	}
	e.answer <- err
}

// MaxWait returns how long a request may wait for a slot. To shed one sooner, give it
// a context that ends then, with [ErrOverloaded] as its cause.
func (g *Gate) MaxWait() time.Duration { return g.maxWait }

// SetSlots changes how many requests run at once; less than 1 means 1. More slots go to
// waiting requests at once. With fewer, running requests are never stopped.
// Under a [GateConfig.Target], n is both the present size and the least, and the gate may grow again.
func (g *Gate) SetSlots(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.least = max(n, 1)
	g.resize(g.least)
	if g.sizer != nil {
		g.sizer.Restart(g.now())
		g.queue.SetLeast(g.least)
	}
	g.handOver()
}

// Stats returns the gate's current figures. Those of a nil or zero Gate are zero.
func (g *Gate) Stats() GateStats {
	if g == nil || g.queue == nil {
		return GateStats{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return GateStats{Slots: g.queue.Slots, Running: g.queue.Running, Waiting: g.queue.Waiting, Admitted: g.admitted, Shed: g.shed}
}

func (*Gate) limiter() (*Limiter, error) {
	return nil, errors.New("sluice: the Policy is a Gate, which has no limiter: mount it as middleware, or call its Enter")
}
