package adapter

import (
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/headers"
)

// PassKey is the key under which an adapter keeps a [Pass.Refundable] pass with its request.
const PassKey = "sluice/adapter.Pass"

// Refundable reports whether the request has spent a quota, which a gate further in gives back if it
// sheds the request. So that the gate can find the pass, keep it under [PassKey], where Config.Kept reads it.
func (p *Pass) Refundable() bool { return p.refund != nil }

// kept returns the request's innermost refundable pass, or nil.
func (e *Engine[C]) kept(c C) *Pass {
	if e.cfg.Kept == nil {
		return nil
	}
	pass, _ := e.cfg.Kept(c).(*Pass)
	return pass
}

// refundQuotas also takes out of the gate's reply what would say that the units are spent. Behind timeout
// middleware it runs on another goroutine than [Pass.Run], perhaps after that has returned.
func (p *Pass) refundQuotas(h reply.Header) {
	p.refund.Apply(p.ctx)
	p.refunded.Store(true)
	h.Del(headers.RateLimit)
	headers.Plain().Del(h)
	for _, rule := range p.limiter.Rules() {
		headers.Named(rule.Name).Del(h)
	}
}
