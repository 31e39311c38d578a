package redisstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

const (
	// No limiter can have this name, so no key's counter can be mistaken for a census's.
	censusLimiter = "#replicas"

	censusWindow = 15 * time.Second
	censusEvery  = censusWindow / 3

	// Replicas that start together should soon know of each other, so the first readings come closer.
	earlyReadings, earlyEvery = 2, time.Second

	// A replica that has decided nothing for this long no longer counts.
	censusIdle = time.Minute
)

// census counts the replicas that decide under one limiter's name. If a reply is lost, one can count
// twice for up to 25 s. An outage keeps the last count, and on a cluster the count is on one node.
//
// Each holds one unit of a sliding window, and renews it as a lease is renewed. So the units
// in use are the replicas, and a dead one's comes back by itself.
//
// There are two such windows, and a renewal is one step that moves the unit to the other. If it were
// two steps, replicas that had started together would for ever read the count in each other's gaps.
type census struct {
	store    *Store
	limiter  string
	replicas atomic.Int64 // 0 until it is known. It outlasts an idle time, since the next decision may come in an outage.
	running  atomic.Bool
	used     atomic.Bool // a decision has come since the last round

	// Only one round runs at a time, so these need no lock.
	rounds   int
	usedAt   time.Time
	held     [2]core.Charge // for each window, the refund of this replica's unit; zero if it has none there
	previous int64          // the last reading
}

// replicasOf is called for each decision, and starts the counting with the first.
func (s *Store) replicasOf(limiter string) int {
	found, ok := s.censuses.Load(limiter)
	if !ok {
		found, _ = s.censuses.LoadOrStore(limiter, &census{store: s, limiter: limiter})
	}
	c, _ := found.(*census)
	if !c.used.Load() { // A write for each decision would make the processors fight over it.
		c.used.Store(true)
	}
	if !c.running.Load() && !c.running.Swap(true) {
		go c.round()
	}
	return int(c.replicas.Load())
}

func (c *census) round() {
	if c.used.Swap(false) {
		c.usedAt = time.Now()
	}
	idle := time.Since(c.usedAt) >= censusIdle
	c.rounds++
	err := c.renew(idle)
	if idle || errors.Is(err, redis.ErrClosed) { // The next decision starts it again.
		c.rounds, c.previous = 0, c.replicas.Load()
		c.running.Store(false)
		return
	}
	if err != nil { // The units may lapse meanwhile, and the first reading afterwards will miss those who are not back yet.
		c.previous = c.replicas.Load()
	}
	pause := censusEvery
	if c.rounds <= earlyReadings {
		pause = earlyEvery
	}
	time.AfterFunc(pause, c.round)
}

// renew gives the replica's unit back and, unless it is leaving, takes a new one.
func (c *census) renew(leaving bool) error {
	// It reads first. A step that a failing server ran without a reply would leave a unit behind, and the replica would count twice.
	if _, err := c.store.Peek(context.Background(), c.step(c.held)); err != nil {
		return err
	}
	charges, next := c.held, 0
	if c.held[0].Cost != 0 {
		next = 1
	}
	if !leaving {
		charges[next].Cost = 1
	}
	result, err := c.store.Adjust(context.Background(), c.step(charges))
	if !errors.Is(err, core.ErrUnavailable) {
		c.held = [2]core.Charge{}
	}
	if err != nil || leaving {
		return err
	}
	reading := result.Outcomes[0].Used + result.Outcomes[1].Used
	c.replicas.Store(max(reading, c.previous))
	c.held[next], c.previous = core.Charge{Cost: -1, Mark: result.Outcomes[next].Mark}, reading
	return nil
}

func (c *census) step(charges [2]core.Charge) core.Step {
	for i, name := range []string{"a", "b"} {
		charges[i].Rule = core.Rule{Name: name, Kind: core.KindSliding, N: algorithm.MaxUnits, Capacity: algorithm.MaxUnits, Period: censusWindow}
	}
	return core.Step{Limiter: censusLimiter, Key: c.limiter, Charges: charges[:]}
}
