package core

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/internal/memory"
)

// request is one call on its way down to the store and back. Its key and its
// Decision travel beside it: the key so that it need not be on the heap, and the
// Decision so that it is written where the caller will read it.
type request struct {
	cost       int64
	maxDelay   time.Duration
	wantTicket bool
	logger     *slog.Logger

	// What comes back, besides the Decision.
	at       int64         // the store's clock, in Unix microseconds
	queue    time.Duration // the length of a leaky bucket's queue, even after a refusal
	ticket   *Ticket
	storeErr error // why the decision is Degraded
}

// decide makes one decision, and reports it to Config.Observe.
func (l *Limiter) decide(ctx context.Context, key string, req *request, d *Decision) error {
	if l.family.observe == nil {
		return l.take(ctx, key, req, d)
	}
	start := time.Now()
	err := l.take(ctx, key, req, d)
	l.report(ctx, key, req, d, err, time.Since(start))
	return err
}

func (l *Limiter) report(ctx context.Context, key string, req *request, d *Decision, err error, elapsed time.Duration) {
	if l.family.observe == nil {
		return
	}
	if err == nil {
		err = req.storeErr
	}
	l.family.observe(ctx, Event{
		Limiter: l.family.name, Key: strings.Clone(key), // a framework may reuse the key's buffer
		Cost: req.cost, Decision: *d, Err: err, Elapsed: elapsed,
	})
}

// take makes one decision, and tells no observer.
func (l *Limiter) take(ctx context.Context, key string, req *request, d *Decision) error {
	switch p := l.plan; {
	case !p.holds(req.cost):
		return p.badCost(req.cost)
	case p.memory == nil:
		return l.takeFromStore(ctx, key, req, d)
	case p.single && !req.wantTicket:
		out, at := p.memory.TakeOne(key, req.cost)
		d.describe(&p.rules[0], out)
		req.at = at
	default:
		l.takeFromMemory(p, key, req, d)
	}
	return nil
}

// takeFromMemory calls the counters directly. Through the Store interface, the
// step and its outcomes would have to be on the heap.
func (l *Limiter) takeFromMemory(p *plan, key string, req *request, d *Decision) {
	n := len(p.rules)
	costs, out := make([]int64, maxLimits)[:n], make([]memory.Outcome, maxLimits)[:n] // of a fixed size, to stay on the stack
	for i := range costs {
		costs[i] = p.rules[i].units(req.cost)
	}
	req.at = p.memory.Take(key, costs, req.maxDelay, out)
	req.queue = d.conclude(p.rules, req.cost, out)
	if req.wantTicket {
		req.ticket = l.newTicket(key, d).open(p, req.cost, out)
	}
}

func (l *Limiter) takeFromStore(ctx context.Context, key string, req *request, d *Decision) error {
	p, step := l.plan, l.step(key)
	step.MaxDelay = req.maxDelay
	for i := range step.Charges {
		step.Charges[i].Cost = p.rules[i].units(req.cost)
	}
	result, err := run(ctx, p.store.Take, step)
	if err != nil {
		return l.degrade(ctx, key, req, d, err)
	}
	if !result.Impaired {
		l.family.logRecovery(ctx, req.logger)
	}
	out := make([]memory.Outcome, maxLimits)[:len(p.rules)]
	for i, o := range result.Outcomes {
		out[i] = memory.Outcome{
			Outcome: algorithm.Outcome{Wait: o.Wait, Charged: o.Charged, Used: p.rules[i].Capacity - o.Remaining, ResetAfter: o.ResetAfter},
			Delay:   o.Delay, Mark: algorithm.Mark(o.Mark),
		}
	}
	req.at, req.queue = result.Now.UnixMicro(), d.conclude(p.rules, req.cost, out)
	if req.wantTicket {
		req.ticket = l.newTicket(key, d).open(p, req.cost, out)
	}
	return nil
}

// step names the limiter's counters for key, each with a cost of 0.
func (l *Limiter) step(key string) Step {
	charges := make([]Charge, len(l.plan.rules))
	for i := range charges {
		charges[i].Rule = l.plan.rules[i].Rule
	}
	return Step{Limiter: l.family.name, Key: key, Charges: charges}
}

// run calls one of a store's methods, and checks that each charge has an outcome.
func run(ctx context.Context, method func(context.Context, Step) (Result, error), step Step) (Result, error) {
	result, err := method(ctx, step)
	if err == nil && len(result.Outcomes) != len(step.Charges) {
		err = fmt.Errorf("the store gave %d outcomes for %d counters", len(result.Outcomes), len(step.Charges))
	}
	return result, err
}
