package adapter

import (
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/headers"
)

// PassKey is the key under which an adapter keeps a [Pass.Refundable] pass with its request.
const PassKey = "sluice/adapter.Pass"

// Refundable reports whether the request has spent a quota, which is given back if a gate further in
// sheds it. So that the gate can find the pass, keep it under [PassKey], where Config.Kept reads it.
func (p *Pass) Refundable() bool { return p.claim.refund != nil || p.claim.outer != nil }

// claim is what becomes of a request inside one quota, or inside a gate behind a quota. One request can
// meet several gates, or one several times, as a batch or a retry does. It counts as shed only if
// none of those attempts was served, which is known when the last has ended. Behind timeout
// middleware that is on another goroutine, and can be after [Pass.Run] has returned.
type claim struct {
	refund *core.Refund // nil at a gate
	outer  *Pass

	open   atomic.Int32 // its own run, and the attempts further in that have not ended
	shed   atomic.Bool  // an attempt has been shed, and none has begun since
	served atomic.Bool  // an attempt has ended without being shed
}

// kept returns the request's innermost refundable pass, or nil.
func (e *Engine[C]) kept(c C) *Pass {
	if e.cfg.Kept == nil {
		return nil
	}
	pass, _ := e.cfg.Kept(c).(*Pass)
	return pass
}

// begin notes an attempt. A claim that had none open is itself a new attempt of the next one out.
func (p *Pass) begin() {
	for opens := true; p != nil; p = p.claim.outer {
		p.claim.shed.Store(false)
		opens = opens && p.claim.open.Add(1) == 1
	}
}

// end notes that an attempt is over. After the last, it gives the quota back or not, and tells the next pass out.
func (p *Pass) end() {
	c := &p.claim
	if c.open.Add(-1) > 0 {
		return
	}
	shed := c.shed.Load() && !c.served.Load()
	if shed {
		c.refund.Apply(p.ctx)
	}
	if c.outer != nil {
		if !shed {
			c.outer.claim.served.Store(true)
		}
		c.outer.end()
	}
}

// endShed ends an attempt that a gate has shed. It takes out of that reply what would say that the quotas are spent.
func (p *Pass) endShed(h reply.Header) {
	h.Del(headers.RateLimit)
	headers.Plain().Del(h)
	for each := p; each != nil; each = each.claim.outer {
		if each.claim.shed.Store(true); each.limiter != nil {
			for _, rule := range each.limiter.Rules() {
				headers.Named(rule.Name).Del(h)
			}
		}
	}
	p.end()
}
