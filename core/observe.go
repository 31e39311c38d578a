package core

import (
	"context"
	"strings"
	"time"

	"github.com/sluice/sluice/core/internal/announce"
)

// Event is what [Config.Observe] is told of a decision.
type Event struct {
	Limiter  string // Config.Name
	Key      string // safe to keep, and may be a secret
	Member   string // the same; "" without one
	Cost     int64
	Decision Decision
	Err      error         // the caller's error or, in a Degraded decision, the store's
	Elapsed  time.Duration // spent deciding, without any waiting

	announcement
}

type announcement = announce.Note

// Outcome returns "allowed", "delayed" (allowed after a Delay), "refused", or "error"
// for a call that nothing decided. A Degraded decision has one of the first three.
func (e Event) Outcome() string {
	switch d := &e.Decision; {
	case d.Allowed && d.Delay > 0:
		return "delayed"
	case d.Allowed:
		return "allowed"
	case e.Err != nil && d.Name == "" && !d.Blocked:
		return "error"
	}
	return "refused"
}

func (l *Limiter) report(ctx context.Context, key string, req *request, d *Decision, err error, elapsed time.Duration) {
	if l.family.observe == nil {
		return
	}
	if err == nil {
		err = req.storeErr
	}
	l.family.observe(ctx, Event{
		Limiter: l.family.name, Key: strings.Clone(key), Member: strings.Clone(l.member), // a framework may reuse their buffers
		Cost: req.cost, Decision: *d, Err: err, Elapsed: elapsed, announcement: l.plan.announce(),
	})
}

// announce puts the names of the plan's limits on its first Event, so that prommetrics can
// start their series at 0. A plan of one enforced limit needs none, since its Decision names that.
func (p *plan) announce() announce.Note {
	if len(p.rules) == 1 && p.enforces || p.announced.Load() || p.announced.Swap(true) {
		return announce.Note{}
	}
	limits := make([]announce.Limit, len(p.rules))
	for i, r := range p.rules {
		limits[i] = announce.Limit{Name: r.Name, Shadow: r.Shadow}
	}
	return announce.Of(limits)
}
