package memory

import (
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A block lies in a slot as a window of one unit, so it is counted, evicted and swept
// as a counter is. Its rate has this kind.
const blockKind algorithm.Kind = 0

// Block keeps the owner out for d: its member if it names one, and otherwise the
// whole key. It returns the blocks that cover the owner afterwards.
func (p *Plan) Block(o Owner, d time.Duration) (int64, algorithm.Blocks) {
	var s step
	s.begin(p, o)
	before := s.blocks()
	after := before.With(o.Member != "", d)
	s.saveBlocks(before, after)
	return s.end(), after
}

// ban starts the bans that a refused request has earned, and returns them.
func (s *step) ban(costs []int64, out []Outcome) (bans algorithm.Blocks) {
	for i := range s.rules {
		if r := &s.rules[i]; r.Ban > 0 && out[i].Wait > 0 && r.EarnsBan(out[i].Used, costs[i]) {
			bans = bans.With(r.PerMember, r.Ban)
		}
	}
	s.saveBlocks(algorithm.Blocks{}, bans)
	return bans
}

// mayBeBlocked spares most steps the search for their blocks.
func (s *step) mayBeBlocked() bool { return s.key.shard.blocks > 0 || s.member.shard.blocks > 0 }

func (s *step) blocks() algorithm.Blocks {
	return algorithm.Blocks{Key: s.blockLeft(false), Member: s.blockLeft(true)}
}

func (s *step) blockLeft(onMember bool) time.Duration {
	if c := s.locationFor(onMember).get(s.blockID(onMember)); c != nil {
		return algorithm.BlockLeft(c.until, s.time.steady)
	}
	return 0
}

func (s *step) saveBlocks(before, after algorithm.Blocks) {
	if after.Key != before.Key {
		s.saveBlock(false, after.Key)
	}
	if after.Member != before.Member {
		s.saveBlock(true, after.Member)
	}
}

// saveBlock lifts the block if d is 0.
func (s *step) saveBlock(onMember bool, d time.Duration) {
	r := new(s.blockRule(onMember))
	if d == 0 {
		s.drop(r)
		return
	}
	s.saveWindow(r, s.slotOf(r), algorithm.Window{End: s.time.steady + d.Microseconds(), Used: 1})
}

// blockRule names a block's slot.
func (p *Plan) blockRule(onMember bool) Rule {
	return Rule{Rate: algorithm.Rate{Kind: blockKind}, PerMember: onMember, id: p.blockID(onMember)}
}

// blockID is to a block what Rule.id is to a counter. All of a limiter's plans share it.
func (p *Plan) blockID(onMember bool) uint64 {
	if onMember {
		return ^p.limiter
	}
	return p.limiter
}
