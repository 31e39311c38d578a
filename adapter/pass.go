package adapter

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// Pass is what is left to do for an admitted request: to hand over its ticket, to write
// late headers, to apply Config.Count, and to free what it holds. It belongs to that one request.
type Pass struct {
	ctx        context.Context
	limiter    *core.Limiter // nil at a gate
	ticket     *core.Ticket
	late       *lateHeaders // nil without reply.Late
	count      func(status int) bool
	release    func() // nil if the request holds nothing
	claim      claim  // in use only if the pass is refundable
	keepTicket bool
	mayHijack  bool // it holds permits, or has a gate's slot and asks for an upgrade

	holder  holder
	left    atomic.Bool  // its holder's entry has been taken out
	earlier *Pass        // if the request has met this gate or limiter before: the pass that it got then
	conns   atomic.Int32 // how many hijacked connections hold its permits too; -1 once the request has ended

	clientLeft bool // the client had hung up when the handler returned
	sent       int  // the final status, once it is going out

	refusedWithin atomic.Bool            // a limiter or gate further in kept the request from its handler
	overLimit     atomic.Pointer[string] // the limit under which a limiter or check further in refused with 429
}

func (e *Engine[C]) newPass(c C, x *Exchange, v *verdict) *Pass {
	p := &Pass{ctx: x.Context, limiter: v.limiter, ticket: v.Ticket, count: e.cfg.Count, keepTicket: e.cfg.KeepTicket, earlier: v.earlier}
	p.mayHijack = x.Writer != nil && (v.holdsPermits() || v.earlier != nil)
	if v.earlier != nil && v.Ticket == nil { // Nothing was charged, so there is nothing for Count to give back.
		p.ticket, p.count = v.earlier.ticket, nil
	}
	if v.holdsPermits() {
		p.hold(v.holder, v.Ticket.Release)
	}
	if v.Refund != nil {
		p.claim.refund, p.claim.outer = v.Refund, e.kept(c)
		p.begin()
	}
	if e.cfg.Headers&reply.Late != 0 {
		p.late = holdHeaders(e.cfg.Headers, v, x.Header)
		if p.late.quota = p; !p.Refundable() {
			p.late.quota = e.kept(c)
		}
	}
	return p
}

// Ticket returns the request's ticket if Config.KeepTicket is set, and otherwise nil.
func (p *Pass) Ticket() *core.Ticket {
	if !p.keepTicket {
		return nil
	}
	return p.ticket
}

// Run calls handler, which runs the rest of the chain and returns the reply's status.
// Then, even after a panic, it ends the request, which frees its slot in a gate or its InFlight
// permits. Last, it applies Config.Count and writes any late headers that have not gone out.
//
// If the status is not known yet, as for an error that outer layers will answer,
// handler returns 0. The request then stays counted, unless [Pass.Count] is called.
// So does a request whose handler panics.
func (p *Pass) Run(handler func() (status int)) {
	status := 0
	defer func() { p.writeHeaders(status) }() // recovery middleware sends a reply too
	status = p.runToEnd(handler)
	if status != 0 {
		p.Count(status)
	}
}

// Count applies Config.Count to a status that became known after [Pass.Run].
func (p *Pass) Count(status int) {
	switch {
	case p.count == nil, p.ticket.Settled():
		return
	case p.clientLeft && !p.refusedWithin.Load():
		return // hanging up must not decide what a client is charged for a handler's work
	case p.clientLeft && status == http.StatusServiceUnavailable:
		// The inner limiter says 503 when a client leaves its queue. That is a refusal
		// too, and a Count that gives refusals back looks for 429.
		status = http.StatusTooManyRequests
	}
	if !p.count(status) {
		_ = p.ticket.Settle(p.ctx, 0) // if the store fails, the request stays counted
	}
}

// Sending writes any late headers. A framework that sends a reply's header while the
// handler still runs must call it just before, unless the reply goes through [Pass.Watch].
func (p *Pass) Sending(status int) {
	if p.sent == 0 {
		p.sent = status
		p.writeHeaders(status)
	}
}

// NoteRefusal tells the pass that a limiter or check further in has refused the request. Late
// headers need that, since OnRefused may change the status, and a status names no limit. The
// engine calls it by itself for a reply that goes through [Pass.Watch]. Any goroutine may call it.
func (p *Pass) NoteRefusal(refusal *reply.Refusal) {
	if refusal.Status == http.StatusTooManyRequests {
		p.overLimit.Store(new(refusal.Name))
	}
}

// Sent returns the status of the first call of [Pass.Sending], or 0.
func (p *Pass) Sent() int { return p.sent }

// Watch returns a writer for the handler that calls [Pass.Sending] at the right moment,
// with 101 for a connection that is hijacked. It can do all that w can. A hijack frees a gate's slot, and the connection
// holds InFlight permits until it is closed. Without those, Count or [reply.Late], there is nothing to watch, and it returns w and false.
func (p *Pass) Watch(w http.ResponseWriter) (_ http.ResponseWriter, watching bool) {
	if p.count == nil && p.late == nil && (!p.mayHijack || !canHijack(w)) {
		return w, false
	}
	return watch(&watcher{w: w, implied: http.StatusOK, pass: p}), true
}

func (p *Pass) writeHeaders(status int) {
	if p.late != nil && !p.late.sent {
		limit := p.overLimit.Load()
		p.late.write(innerRefusal{status == http.StatusTooManyRequests || limit != nil, limit})
	}
}

// rewriteHeaders is for httputil.ReverseProxy, which adds an upstream's headers only after
// it has hijacked the connection.
func (p *Pass) rewriteHeaders() {
	if p.late != nil {
		p.late.write(innerRefusal{})
	}
}

// tellOuterLimiters notes a refusal in each Pass that watches w. A check's comes from a handler that is running.
func tellOuterLimiters(w http.ResponseWriter, refusal *reply.Refusal, byCheck bool) {
	for w != nil {
		outer, ok := find[interface{ watcherOf() *watcher }](w)
		if !ok {
			return
		}
		watcher := outer.watcherOf()
		if w = watcher.w; watcher.pass == nil {
			continue
		}
		if !byCheck {
			watcher.pass.refusedWithin.Store(true)
		}
		watcher.pass.NoteRefusal(refusal)
	}
}
