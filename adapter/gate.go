package adapter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/internal/holders"
	"github.com/sluice/sluice/keyfuncs"
)

// A shed client is told to come back in 1 to maxBackOff seconds, at random, so that
// those who were shed together do not return together.
const maxBackOff = 3

func newForGate[C any](gate *core.Gate, cfg Config[C]) *Engine[C] {
	if gate.Stats().Slots == 0 {
		panic(errors.New("sluice: the Policy is a nil or zero Gate: make it with core.NewGate"))
	}
	for _, field := range []struct {
		isSet        bool
		name, reason string
	}{
		{cfg.Member != nil, "Member", "it shares its slots between keys alone"},
		{cfg.Cost != nil, "Cost", "every request takes one slot"},
		{cfg.LimiterFor != nil, "LimiterFor", "it has no limiter"},
		{cfg.Count != nil, "Count", "it charges nothing that could be given back"},
		{cfg.KeepTicket, "KeepTicket", "it gives no ticket"},
		{cfg.Headers != 0, "Headers", "it sends no rate-limit headers"},
	} {
		if field.isSet {
			panic(fmt.Errorf("sluice: a Gate takes no Config.%s, since %s: set that on a limiter in front of it", field.name, field.reason))
		}
	}
	return &Engine[C]{cfg: cfg, gate: gate, name: "gate", ipKey: keyfuncs.IP(), peerKey: newPeerKey()}
}

// enter is Admit for a gate.
func (e *Engine[C]) enter(c C, x *Exchange) (*Pass, *reply.Refusal) {
	holder := newHolder(holders.Of(e.gate), x, "", "")
	if earlier := holder.find(); earlier != nil {
		return &Pass{ctx: x.Context, earlier: earlier, mayHijack: earlier.mayHijack}, nil
	}
	outer := e.kept(c) // First, since after a timeout further out the framework may give c to another request.
	key, priority := e.identify(c, x, "", new(verdict)), 0
	if e.cfg.Priority != nil {
		priority = e.cfg.Priority(c)
	}
	outer.begin()
	release, err := e.awaitSlot(x, key, priority)
	if err == nil {
		p := &Pass{ctx: x.Context, mayHijack: x.Writer != nil && asksForUpgrade(x.Request)}
		p.hold(holder, release)
		if outer != nil {
			p.claim.outer = outer
			p.claim.open.Store(1)
		}
		return p, nil
	}
	if outer != nil {
		outer.endShed(x.Header)
	}
	refusal := &reply.Refusal{Status: http.StatusServiceUnavailable, Err: err}
	if errors.Is(err, core.ErrOverloaded) {
		seconds := 1 + rand.IntN(maxBackOff)
		refusal.RetryAfter = time.Duration(seconds) * time.Second
		x.Header.Set("Retry-After", strconv.Itoa(seconds))
	}
	forbidCaching(x.Header)
	tellOuterLimiters(x.Writer, refusal, false)
	return nil, refusal
}

// awaitSlot sheds a request before the server's timeouts would spoil it.
func (e *Engine[C]) awaitSlot(x *Exchange, key string, priority int) (release func(), err error) {
	ctx := x.Context
	if longest := longestHold(x, true); 0 < longest && longest < e.gate.MaxWait() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, longest, core.ErrOverloaded)
		defer cancel()
	}
	return e.gate.EnterAt(ctx, key, priority)
}

// asksForUpgrade reports whether a request wants its connection for something other than HTTP.
func asksForUpgrade(r keyfuncs.Request) bool {
	return len(r.HeaderLines("Upgrade")) > 0 || r.Method() == http.MethodConnect
}
