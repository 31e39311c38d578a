package adapter

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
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
	return &Engine[C]{cfg: cfg, gate: gate, name: "gate", peerKey: keyfuncs.IP()}
}

// enter is Admit for a gate.
func (e *Engine[C]) enter(c C, x *Exchange) (*Pass, *reply.Refusal) {
	release, err := e.gate.Enter(x.Context, e.identify(c, x, "", new(verdict)))
	if err == nil {
		return &Pass{ctx: x.Context, release: release}, nil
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
