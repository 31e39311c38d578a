package redisstore

import (
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// state is what the server holds for one step. The script replies with the state as it
// found it, and replay repeats the step on that to learn the outcomes.
type state struct {
	now      int64
	counters []counter
	blocks   blockEnds
}

// blockEnds says when the blocks of a key and of its member end, in Unix microseconds.
type blockEnds struct{ key, member int64 }

func (e blockEnds) at(now int64) algorithm.Blocks {
	return algorithm.Blocks{Key: algorithm.BlockLeft(e.key, now), Member: algorithm.BlockLeft(e.member, now)}
}

func endOf(block time.Duration, now int64) int64 {
	if block == 0 {
		return 0
	}
	return now + block.Microseconds()
}

// replay does to the state what the script did to it.
func (s *state) replay(c *call) core.Result {
	v, step, rates := c.verb, &c.step, c.rates
	out, blocks := make([]core.Outcome, len(s.counters)), s.blocks.at(s.now)
	for i, found := range s.counters {
		if v == adjust {
			s.counters[i], out[i] = found.adjust(&rates[i], &step.Charges[i], s.now)
		} else {
			_, out[i] = found.take(&rates[i], &step.Charges[i], s.now, step.MaxDelay, false)
		}
	}
	switch {
	case v == take:
		admitted := blocks.Wait() == 0 && !isRefusal(step, out)
		if blocks.Wait() == 0 && !admitted {
			blocks = bans(step, out)
			c.bannedKey = blocks.Key > 0
		}
		for i, found := range s.counters {
			s.counters[i], out[i] = found.take(&rates[i], &step.Charges[i], s.now, step.MaxDelay, admitted)
		}
		waitForBlocks(step, out, blocks)
	case step.Block > 0:
		blocks = blocks.With(c.named, step.Block)
	}
	s.blocks = blockEnds{endOf(blocks.Key, s.now), endOf(blocks.Member, s.now)}
	return newResult(s.now, out, blocks)
}

func newResult(now int64, out []core.Outcome, blocks algorithm.Blocks) core.Result {
	return core.Result{Now: time.UnixMicro(now), Outcomes: out, KeyBlock: blocks.Key, MemberBlock: blocks.Member}
}

// isRefusal reports whether an enforced counter has no room.
func isRefusal(step *core.Step, out []core.Outcome) bool {
	for i := range out {
		if out[i].Wait > 0 && !step.Charges[i].Shadow {
			return true
		}
	}
	return false
}

// bans returns the blocks that a refused request earns.
func bans(step *core.Step, out []core.Outcome) (blocks algorithm.Blocks) {
	for i := range out {
		c := &step.Charges[i]
		if rate := (algorithm.Rate{Capacity: c.Capacity}); c.Ban > 0 && !c.Shadow && rate.EarnsBan(out[i].Used, c.Cost) {
			blocks = blocks.With(c.PerMember, c.Ban)
		}
	}
	return blocks
}

func waitForBlocks(step *core.Step, out []core.Outcome, blocks algorithm.Blocks) {
	for i := range out {
		if !step.Charges[i].Shadow {
			out[i].Wait = max(out[i].Wait, blocks.Wait())
		}
	}
}
