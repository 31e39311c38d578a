package core

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// call is one request on its way down to the store and back. Its Decision
// travels beside it, to be written where the caller will read it.
type call struct {
	cost       int64
	maxDelay   time.Duration
	wantTicket bool
	logger     *slog.Logger

	at       int64         // the store's wall clock
	queue    time.Duration // the Delay, even of a refused request
	ticket   *Ticket
	storeErr error // behind a Degraded decision
}

// decide is ask, observed.
func (l *Limiter) decide(ctx context.Context, key string, c *call, d *Decision) error {
	switch f := l.family; {
	case f.observe == nil && f.memory != nil && l.canAfford(c.cost):
		l.askMemory(f.memory, l.rules, key, c, d) // the usual case, spared a call
		return nil
	case f.observe == nil:
		return l.ask(ctx, key, c, d)
	}
	start := time.Now()
	err := l.ask(ctx, key, c, d)
	l.report(ctx, key, c, d, err, time.Since(start))
	return err
}

func (l *Limiter) canAfford(cost int64) bool { return cost >= 0 && cost <= l.maxCost }

func (l *Limiter) report(ctx context.Context, key string, c *call, d *Decision, err error, elapsed time.Duration) {
	if l.family.observe == nil {
		return
	}
	if err == nil {
		err = c.storeErr
	}
	l.family.observe(ctx, Event{
		Limiter: l.family.name, Key: strings.Clone(key), // a framework may reuse the key's buffer
		Cost: c.cost, Decision: *d, Err: err, Elapsed: elapsed,
	})
}

func (l *Limiter) ask(ctx context.Context, key string, c *call, d *Decision) error {
	switch {
	case !l.canAfford(c.cost):
		return l.badCost(c.cost)
	case l.family.memory == nil:
		return l.askStore(ctx, key, c, d)
	}
	l.askMemory(l.family.memory, l.rules, key, c, d)
	return nil
}

func (l *Limiter) askStore(ctx context.Context, key string, c *call, d *Decision) error {
	f, step := l.family, l.step(key)
	step.MaxDelay = c.maxDelay
	for i := range step.Charges {
		step.Charges[i].Cost = l.rules[i].price(c.cost)
	}
	result, err := run(ctx, f.store.Take, step)
	if err != nil {
		return l.degrade(ctx, key, c, d, err)
	}
	if !result.Impaired {
		f.logRecovery(ctx, c.logger)
	}
	c.at, c.queue = result.Now.UnixMicro(), d.conclude(l.rules, c.cost, result.Outcomes)
	if c.wantTicket {
		c.ticket = l.newTicket(key, d).open(f.store, l.rules, c.cost, result.Outcomes)
	}
	return nil
}

// askMemory is MemoryStore.Take without its allocations.
func (l *Limiter) askMemory(s *MemoryStore, rules []rule, key string, c *call, d *Decision) {
	var v visit
	v.store, v.rules, v.cost, v.maxDelay = s, rules, c.cost, c.maxDelay
	v.now = s.clock.read(l.calendar)
	out := make([]Outcome, 1) // both sizes stay on the stack, and one is quicker to clear
	v.lock(key)
	if len(v.rules) == 1 {
		v.take(&v.rules[0], spend, &out[0])
	} else {
		out = make([]Outcome, maxLimits)[:len(v.rules)]
		v.takeAll(out)
	}
	v.shard.mu.Unlock()
	c.at, c.queue = v.now.wall, d.conclude(v.rules, c.cost, out)
	if c.wantTicket {
		c.ticket = l.newTicket(key, d).open(s, rules, c.cost, out)
	}
}

func (l *Limiter) badCost(cost int64) error {
	if cost < 0 {
		return negativeCost(cost)
	}
	r := &l.rules[slices.IndexFunc(l.rules, func(r rule) bool { return !r.Shadow && r.tooHigh(cost) })]
	return fmt.Errorf("%w: %d is more than limit %q ever holds, which is %d", ErrCostTooHigh, cost, r.Name, r.capacity)
}

func negativeCost(cost int64) error {
	return fmt.Errorf("sluice: the cost is %d, but cannot be negative", cost)
}

// step names the limiter's counters for key, at no cost.
func (l *Limiter) step(key string) Step {
	charges := make([]Charge, len(l.rules))
	for i := range charges {
		charges[i].Rule = l.rules[i].Rule
	}
	return Step{Limiter: l.family.name, Key: key, Charges: charges}
}

// run calls one of a store's methods, and holds it to one outcome per charge.
func run(ctx context.Context, method func(context.Context, Step) (Result, error), step Step) (Result, error) {
	result, err := method(ctx, step)
	if err == nil && len(result.Outcomes) != len(step.Charges) {
		err = fmt.Errorf("the store gave %d outcomes for %d counters", len(result.Outcomes), len(step.Charges))
	}
	return result, err
}
