package redisstore

import (
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

// replay does to a state what the script did to it. The script replies only with what it
// found, since working out waits here spares the server, which all replicas share.
func (req *request) replay(s *clients.State) (core.Result, clients.Verdict) {
	if req.verb == take {
		outcomes, admitted, _ := req.decide(s, true)
		if admitted {
			return newResult(s, outcomes), clients.Admitted
		}
		return newResult(s, outcomes), clients.Refused
	}
	outcomes := make([]core.Outcome, len(req.Charges))
	for i, found := range s.Counters {
		if req.verb != peek {
			s.Counters[i], outcomes[i] = adjustIn(found, &req.rates[i], &req.Charges[i], s.Now, algorithm.Deadline(req.Until))
		} else {
			outcomes[i] = peekAt(found, &req.rates[i], s.Now)
		}
	}
	if req.verb == block {
		extendBlock(s, req.named, req.Block)
	}
	return newResult(s, outcomes), clients.Neither
}

// decide is the rule of lua/main.lua for a decision, and leaves the state as that would, but
// spends only if it may. changed reports whether a refusal too would write to the server,
// by starting a ban or by moving a bucket to a faster rate.
func (req *request) decide(s *clients.State, maySpend bool) (out []core.Outcome, admitted, changed bool) {
	out = make([]core.Outcome, len(req.Charges))
	wasBlocked := blocksIn(s).Wait() > 0
	admitted = !wasBlocked
	for i, found := range s.Counters {
		rate, charge := &req.rates[i], &req.Charges[i]
		_, out[i] = takeFrom(found, rate, charge, s.Now, req.MaxDelay, false)
		if out[i].Wait == 0 || charge.Shadow {
			continue
		}
		admitted = false
		if !wasBlocked && charge.Ban > 0 && rate.EarnsBan(out[i].Used, charge.Cost) {
			extendBlock(s, charge.PerMember, charge.Ban)
			changed = true
		}
	}
	for i, found := range s.Counters {
		s.Counters[i], out[i] = takeFrom(found, &req.rates[i], &req.Charges[i], s.Now, req.MaxDelay, admitted && maySpend)
		changed = changed || s.Counters[i].Bucket != found.Bucket
		if !req.Charges[i].Shadow {
			out[i].Wait = max(out[i].Wait, blocksIn(s).Wait())
		}
	}
	return out, admitted, changed
}

func extendBlock(s *clients.State, onMember bool, d time.Duration) {
	end := &s.KeyBlock
	if onMember {
		end = &s.MemberBlock
	}
	*end = max(*end, s.Now+d.Microseconds())
}

func blocksIn(s *clients.State) algorithm.Blocks {
	return algorithm.Blocks{Key: algorithm.BlockLeft(s.KeyBlock, s.Now), Member: algorithm.BlockLeft(s.MemberBlock, s.Now)}
}

func newResult(s *clients.State, outcomes []core.Outcome) core.Result {
	blocks := blocksIn(s)
	return core.Result{Now: time.UnixMicro(s.Now), Outcomes: outcomes, KeyBlock: blocks.Key, MemberBlock: blocks.Member}
}
