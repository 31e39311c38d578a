package adapter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync/atomic"
)

// runToEnd frees what the request holds when handler is done. A client that hangs up frees
// nothing, or that would be a way to have more handlers running than are allowed.
func (p *Pass) runToEnd(handler func() (status int)) int {
	defer func() {
		p.leave()
		if p.release != nil {
			p.letGo()
		}
		if p.Refundable() {
			p.end()
		}
	}()
	status := handler()
	// A deadline is the server's own doing, so only a cancellation counts. The context is
	// read now, since some middleware cancels it on its way out.
	p.clientLeft = errors.Is(p.ctx.Err(), context.Canceled)
	return status
}

// letGo is called once by the handler's end, and once by each hijacked connection's. The last call frees what the request holds.
func (p *Pass) letGo() {
	if p.conns.Add(-1) < 0 {
		p.release()
	}
}

// Hijacked tells the pass that the handler has taken over the connection. That frees a gate's slot,
// since an open socket costs the backend nothing. Any goroutine may call it during [Pass.Run].
func (p *Pass) Hijacked() {
	p = cmp.Or(p.earlier, p)
	if p.limiter == nil && p.release != nil {
		p.release() // A second call does nothing.
	}
}

// Holds reports whether the request holds something until it ends: a gate's slot, or InFlight permits.
func (p *Pass) Holds() bool { return p.release != nil }

// Prolong makes the request end when the result is closed, and not when [Pass.Run]
// returns. Call it once, inside Run, and only if [Pass.Holds].
//
// A result that is lost without being closed ends the request when it is garbage collected.
func (p *Pass) Prolong() io.Closer {
	rest := newProlonged(p.release)
	p.release = nil
	return rest
}

type prolonged struct {
	release func()
	cleanup runtime.Cleanup
	closed  atomic.Bool
}

func newProlonged(release func()) *prolonged {
	p := &prolonged{release: release}
	p.cleanup = runtime.AddCleanup(p, func(release func()) { go release() }, release) // A cleanup must not wait.
	return p
}

func (p *prolonged) Close() error {
	if !p.closed.Swap(true) {
		p.cleanup.Stop()
		p.release()
	}
	return nil
}
