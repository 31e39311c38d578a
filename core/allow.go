package core

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"
)

const anyDelay time.Duration = math.MaxInt64

// Allow is AllowN with a cost of 1.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	return l.AllowN(ctx, key, 1)
}

// AllowN decides whether key may spend cost units now, and if so spends them.
// It never waits: under a leaky bucket the caller holds the request for
// [Decision.Delay], or uses [Limiter.WaitN].
//
// A cost of 0 spends nothing, but needs a unit left. The error is not nil for
// a negative cost, for [ErrCostTooHigh], for [ErrUnavailable] under
// [FailClosed], and if ctx ends before the store has answered.
func (l *Limiter) AllowN(ctx context.Context, key string, cost int64) (Decision, error) {
	c := call{cost: cost, maxDelay: anyDelay}
	err := l.decide(ctx, key, &c)
	return c.Decision, err
}

// AdmitOptions are the options of [Limiter.Admit].
type AdmitOptions struct {
	Ticket bool         // return a ticket, as Reserve does
	Logger *slog.Logger // if not nil, is told when a store outage starts and ends
}

// Admission is the answer of [Limiter.Admit].
type Admission struct {
	Decision
	At     time.Time // the store's clock, which the Decision's spans count from
	Ticket *Ticket   // if asked for
}

// Admit is AllowN for middleware, which will wait out the Delay: it also
// refuses, spending nothing, a request whose Delay would outlast ctx's deadline.
func (l *Limiter) Admit(ctx context.Context, key string, cost int64, opts AdmitOptions) (Admission, error) {
	c := call{cost: cost, maxDelay: l.maxDelay(ctx), wantTicket: opts.Ticket, logger: opts.Logger}
	if err := l.decide(ctx, key, &c); err != nil {
		return Admission{}, err
	}
	return Admission{Decision: c.Decision, At: time.UnixMicro(c.at), Ticket: c.ticket}, nil
}

// maxDelay is the longest Delay that ends before ctx does.
func (l *Limiter) maxDelay(ctx context.Context) time.Duration {
	if !l.paces {
		return anyDelay
	}
	return timeLeft(ctx)
}

// timeLeft is the longest sleep that ends before ctx's deadline.
func timeLeft(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return anyDelay
	}
	return max(time.Until(deadline), 1) - 1
}

// call is one decision on its way down to the store and back.
type call struct {
	cost       int64
	maxDelay   time.Duration
	wantTicket bool
	logger     *slog.Logger

	Decision
	at       int64         // the store's wall clock
	queue    time.Duration // the Delay, even of a refused request
	ticket   *Ticket
	storeErr error // behind a Degraded decision
}

// decide is ask, observed.
func (l *Limiter) decide(ctx context.Context, key string, c *call) error {
	if l.family.observe == nil {
		return l.ask(ctx, key, c)
	}
	start := time.Now()
	err := l.ask(ctx, key, c)
	l.report(ctx, key, c, err, time.Since(start))
	return err
}

func (l *Limiter) report(ctx context.Context, key string, c *call, err error, elapsed time.Duration) {
	if l.family.observe == nil {
		return
	}
	if err == nil {
		err = c.storeErr
	}
	l.family.observe(ctx, Event{
		Limiter: l.family.name, Key: strings.Clone(key), // a framework may reuse the key's buffer
		Cost: c.cost, Decision: c.Decision, Err: err, Elapsed: elapsed,
	})
}

func (l *Limiter) ask(ctx context.Context, key string, c *call) error {
	f := l.family
	switch {
	case c.cost < 0 || c.cost > l.maxCost:
		return l.badCost(c.cost)
	case f.memory != nil:
		l.askMemory(f.memory, l.rules, key, c)
		return nil
	}
	step := l.step(key)
	step.MaxDelay = c.maxDelay
	for i := range step.Charges {
		step.Charges[i].Cost = l.rules[i].price(c.cost)
	}
	result, err := run(ctx, f.store.Take, step)
	if err != nil {
		return l.degrade(ctx, key, c, err)
	}
	if !result.Impaired {
		f.logRecovery(ctx, c.logger)
	}
	c.at = result.Now.UnixMicro()
	l.finish(f.store, l.rules, key, c, result.Outcomes)
	return nil
}

func (l *Limiter) askMemory(s *MemoryStore, rules []rule, key string, c *call) {
	var costs [maxLimits]int64
	var outcomes [maxLimits]Outcome
	for i := range rules {
		costs[i] = rules[i].price(c.cost)
	}
	now, out := s.clock.read(l.calendar), outcomes[:len(rules)]
	s.take(key, rules, costs[:len(rules)], c.maxDelay, now, out)
	c.at = now.wall
	l.finish(s, rules, key, c, out)
}

// finish turns a store's outcomes into the call's answer.
func (l *Limiter) finish(store Store, rules []rule, key string, c *call, out []Outcome) {
	c.queue = c.conclude(rules, c.cost, out)
	if c.wantTicket {
		c.ticket = newTicket(l.family.name, key, c.Decision)
		c.ticket.open(store, rules, c.cost, out)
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
