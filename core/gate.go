package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/fair"
)

// ErrOverloaded means that a [Gate] shed a request: it had waited too long for a
// slot, or the queue was full.
var ErrOverloaded = errors.New("sluice: overloaded")

const (
	defaultMaxWait = 500 * time.Millisecond
	defaultQueue   = 1000
)

// GateConfig configures a [Gate]. Only Slots is required.
type GateConfig struct {
	// Slots is how many requests run at once. Take it from the scarcest thing behind
	// the handler, such as a database's pool of connections.
	Slots int

	// MaxWait is the longest wait for a slot. Keep it well below the time after which
	// clients give up. Default: 500 ms.
	MaxWait time.Duration

	// Queue is the most requests that wait, of all keys together. Default: 1,000.
	Queue int
}

// GateStats is a snapshot of a [Gate].
type GateStats struct {
	Slots, Running, Waiting int

	// Admitted counts the requests that got a slot, and Shed those that got
	// [ErrOverloaded]. A request whose context ended first is in neither.
	Admitted, Shed int64
}

// Gate bounds how many requests run at once in this process, and shares those slots
// fairly between keys. Unlike a rate, it goes on protecting a backend that slows down.
//
//   - No slot is idle while a request waits, so one key may use them all.
//   - A freed slot goes to the waiting key that has the fewest running. Equal keys take
//     turns, and a key's requests go in order.
//   - When the queue is full, the key with the most waiting loses its oldest.
//
// A *Gate is a [Policy], and is one set of slots wherever it is mounted. Make one with
// [NewGate]. It is safe for concurrent use. It remembers a key, as a hash, only while
// that has something running or waiting. It has no goroutine, and there is nothing to close.
type Gate struct {
	maxWait time.Duration
	seed    maphash.Seed // secret, so that no client can choose keys that collide

	mu             sync.Mutex
	queue          *fair.Queue[*entrant]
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
	}
	return &Gate{
		maxWait: cmp.Or(cfg.MaxWait, defaultMaxWait),
		seed:    maphash.MakeSeed(),
		queue:   fair.New[*entrant](cfg.Slots, cmp.Or(cfg.Queue, defaultQueue)),
	}, nil
}

// MustNewGate is [NewGate] for a configuration in the source: it panics on an error.
func MustNewGate(cfg GateConfig) *Gate {
	g, err := NewGate(cfg)
	if err != nil {
		panic(err)
	}
	return g
}

// Enter waits for a slot, which is key's until release is called. Calling that again
// does nothing. The end of ctx ends the wait, but frees no slot.
//
// The error is [ErrOverloaded] or ctx's, and then release does nothing.
func (g *Gate) Enter(ctx context.Context, key string) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return func() {}, err
	}
	id := fair.Key(maphash.String(g.seed, key))
	if e := g.arrive(ctx, id); e != nil {
		if err := g.await(id, e); err != nil {
			return func() {}, err
		}
	}
	released := false
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !released {
			released = true
			g.queue.End(id)
			g.handOver()
		}
	}, nil
}

// arrive returns nil if the request has a slot at once.
func (g *Gate) arrive(ctx context.Context, key fair.Key) *entrant {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue.Start(key) {
		g.admitted++
		return nil
	}
	e := &entrant{ctx, make(chan error, 1)}
	if loser, full := g.queue.Wait(key, e); full {
		g.turnAway(loser)
	}
	return e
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
		err := e.ctx.Err()
		if err == nil {
			g.queue.Start(key)
			g.admitted++
		}
		e.answer <- err
	}
}

func (g *Gate) turnAway(e *entrant) {
	err := e.ctx.Err()
	if err == nil {
		err = ErrOverloaded
		g.shed++
	}
	e.answer <- err
}

// SetSlots changes how many requests run at once; less than 1 means 1. More slots go to
// waiting requests at once. With fewer, running requests are never stopped.
func (g *Gate) SetSlots(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue.Slots = max(n, 1)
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
