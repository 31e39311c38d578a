package core

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
)

// request is one call on its way down to the store and back. Its key and its
// Decision travel beside it: the key so that it need not be on the heap, and the
// Decision so that it is written where the caller will read it.
type request struct {
	cost       int64
	maxDelay   time.Duration
	wantTicket bool
	canRelease bool // the caller gets the ticket of a request that holds places
	storeOnly  bool // if the store fails, no FailureMode decides
	logger     *slog.Logger

	// While failure is set, tries fail with it and are not sent. A try that the store may have
	// counted all the same sets it, or a slow store would charge the request at each further one.
	failure error

	answered
}

// answered is what comes back, besides the Decision.
type answered struct {
	at         int64         // the store's clock, in Unix microseconds
	queue      time.Duration // the length of a leaky bucket's queue, even after a refusal
	next       time.Duration // see Admission.NextAfter
	ticket     *Ticket
	storeErr   error // why the decision is Degraded
	blockedFor time.Duration
	sureWait   time.Duration // how much of RetryAfter is a promise, which the wait for a place is not
}

// decide makes one decision, and reports it to Config.Observe.
func (l *Limiter) decide(ctx context.Context, key string, req *request, d *Decision) error {
	if l.family.observe == nil {
		return l.take(ctx, key, req, d)
	}
	elapsed, err := l.timedTake(ctx, key, req, d)
	l.report(ctx, key, req, d, err, elapsed)
	return err
}

// timedTake reads the clock only if an observer will be told the time.
func (l *Limiter) timedTake(ctx context.Context, key string, req *request, d *Decision) (time.Duration, error) {
	if l.family.observe == nil {
		return 0, l.take(ctx, key, req, d)
	}
	start := time.Now()
	err := l.take(ctx, key, req, d)
	return time.Since(start), err
}

// take makes one decision, and tells no observer.
func (l *Limiter) take(ctx context.Context, key string, req *request, d *Decision) error {
	p := l.plan
	switch {
	case !p.holds(req.cost):
		return p.badCost(req.cost)
	case p.leases && !req.canRelease:
		return errNoTicket
	case p.memory == nil:
		return l.takeFromStore(ctx, key, req, d)
	case l.single && !req.wantTicket && p.rules[0].Kind != KindSliding: // TakeOne cannot tell a log's next unit
		if out, at, ok := p.memory.TakeOne(key, req.cost); ok {
			d.describe(&p.rules[0], out)
			if req.at, req.sureWait = at, d.RetryAfter; d.Allowed && d.Remaining == 0 {
				req.next = p.rules[0].nextUnit(&memory.Outcome{Outcome: out})
			}
			return nil
		}
	}
	l.takeFromMemory(p, key, req, d)
	return nil
}

// takeFromMemory calls the counters directly. Through the Store interface, the
// step and its outcomes would have to be on the heap.
func (l *Limiter) takeFromMemory(p *plan, key string, req *request, d *Decision) {
	n := len(p.rules)
	var a answer
	if n <= 2 { // slices of a fixed size stay on the stack, and small ones are quicker to clear
		a.outcomes = make([]memory.Outcome, 2)[:n]
	} else {
		a.outcomes = make([]memory.Outcome, maxLimits)[:n]
	}
	costs := make([]int64, maxLimits)[:n]
	for i := range costs {
		costs[i] = p.rules[i].units(req.cost)
	}
	a.at, a.blocks = p.memory.Take(l.owner(key), costs, req.maxDelay, a.outcomes)
	l.finish(p, key, req, d, &a)
}

func (l *Limiter) takeFromStore(ctx context.Context, key string, req *request, d *Decision) error {
	if req.failure != nil {
		return l.degrade(ctx, key, req, d, req.failure)
	}
	p, step := l.plan, l.step(key)
	step.MaxDelay = req.maxDelay
	for i := range step.Charges {
		step.Charges[i].Cost = p.rules[i].units(req.cost)
	}
	storeCtx := ctx
	switch {
	case p.leases && callerError(ctx) == nil:
		// Only the answer tells which place was taken. Without it, a caller that left would leak one.
		storeCtx = context.WithoutCancel(ctx)
	case !p.enforces:
		// Shadow limits admit a caller that has left, which must not be a way past a block.
		var cancel context.CancelFunc
		ctx, cancel = lingering(ctx)
		defer cancel()
		storeCtx = ctx
	}
	asked := l.family.asking()
	result, err := run(storeCtx, p.store.Take, step)
	if err != nil {
		if !errors.Is(err, ErrUnavailable) {
			req.failure = err
		}
		return l.degrade(ctx, key, req, d, err)
	}
	if result.Source == SourceHealthy {
		l.family.logRecovery(ctx, req.logger)
	}
	a := answer{outcomes: make([]memory.Outcome, maxLimits)[:len(p.rules)]}
	a.read(&result)
	l.hear(key, asked, &result, a.outcomes)
	l.finish(p, key, req, d, &a)
	return nil
}

// finish turns the answer of p's store into the decision and its ticket.
func (l *Limiter) finish(p *plan, key string, req *request, d *Decision, a *answer) {
	if req.at = a.at; p.leases {
		req.concludeWithPlaces(p.rules, d, a)
	} else {
		req.queue = d.conclude(p.rules, req.cost, a)
		req.sureWait = d.RetryAfter
	}
	if d.Blocked {
		req.blockedFor = a.blocks.Wait()
	}
	if d.Allowed && d.Remaining == 0 {
		for i := range p.rules {
			if r, o := &p.rules[i], &a.outcomes[i]; !r.Shadow && r.remaining(o.Outcome) == 0 {
				req.next = max(req.next, r.nextUnit(o))
			}
		}
	}
	if req.wantTicket || p.leases && d.Allowed {
		req.ticket = l.newTicket(key, req.cost, d, p, a)
	}
}

func (l *Limiter) owner(key string) memory.Owner { return memory.Owner{Key: key, Member: l.member} }
