package redisstore

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// maxCopies bounds a snapshot. It is enough for two plans with no limit in common.
const maxCopies = 16

// snapshot is what the server last said of a flooding key's counters. Other
// replicas can only have spent more since, unless they gave units back. So what
// the snapshot refuses the server would refuse too, but only the server can admit.
//
// Its spans are on this process's clock, and count from floods.origin.
type snapshot struct {
	copies   []counterCopy
	blocks   blockEnds
	blocksOf origin
	received time.Duration // the latest reply
	now      int64         // the store's time in that reply, in Unix microseconds

	// offset is the server's time at floods.origin. It errs on the early side, so that a
	// wait that is worked out from it is never too short.
	offset int64

	// spare is how many more calls go to the server than the copies have room for. Some
	// must be refused there, since a refusal is what lets the waiting calls be refused from
	// memory; otherwise the backlog of a bucket that refills quickly would time out. An
	// admission adds 2, and a refusal takes 1 away.
	spare int64
}

type counterCopy struct {
	counter
	origin
	rule  core.Rule
	asked time.Duration // when a call was last let through to renew it
}

// origin is the call that brought a copy.
type origin struct{ sent, received time.Duration }

// replaces reports whether a new copy should overwrite the old without a comparison: its
// call was sent after the old one's reply arrived, or the old one is stale. Otherwise the
// calls overlapped, and their replies can have come in either order.
func (o origin) replaces(old origin, stale time.Duration) bool {
	return o.sent > old.received || old.sent <= stale
}

// staleness says when this replica last changed each part of what a snapshot holds.
type staleness struct {
	key     time.Duration // the key's own counters and block
	member  time.Duration // the member's
	refunds time.Duration // the key's counters, by a refund from any member

	// blocks is when a block last began. That gives nothing back, so what is known stays true.
	blocks time.Duration
}

func (st staleness) ofBlocks() time.Duration { return max(st.key, st.member) }

// of is for a rule's counter. A refund only adds room, so one that had room can ignore it.
func (st staleness) of(r *core.Rule, hadRoom bool) time.Duration {
	switch {
	case r.PerMember:
		return st.member
	case hadRoom:
		return st.key
	}
	return max(st.key, st.refunds)
}

// recollection is what a snapshot says of one step.
type recollection struct {
	refuses bool
	refusal core.Result

	// mustAsk says that the server should hear of the step although it is refused:
	// the snapshot is a beat old, a part of it is stale or missing, or the step would start
	// a ban or move a bucket to a faster rate. The refusal still stands if the server fails.
	mustAsk bool

	// window is how many of the key's calls are worth having under way.
	window int
}

func unknown() recollection { return recollection{window: maxWindow} }

func (r *recollection) isAnswer() bool { return r.refuses && !r.mustAsk }

// recall decides a step on the copies. now is from [readClock].
func (s *snapshot) recall(step *core.Step, now int64, arrived time.Duration, stale staleness) (r recollection) {
	r.mustAsk = s.blocksOf.sent <= max(stale.ofBlocks(), stale.blocks)
	if now < 0 {
		now = s.offset + arrived.Microseconds()
	}
	if arrived < s.received { // the step has waited, and is decided as of the reply that came meanwhile
		now = max(now, s.now)
	}
	outcomes, room := make([]core.Outcome, len(step.Charges)), int64(maxWindow)
	for i := range step.Charges {
		charge := &step.Charges[i]
		known, rate := s.find(&charge.Rule), rateOf(&charge.Rule)
		if charge.Cost < 0 || rate.Check() != nil {
			return unknown()
		}
		var after counter
		var out core.Outcome
		if known != nil {
			after, out = known.take(&rate, charge, now, step.MaxDelay, false)
		}
		if known == nil || known.sent <= stale.of(&charge.Rule, out.Wait == 0 || charge.Shadow) {
			r.mustAsk, outcomes[i] = true, core.Outcome{Remaining: charge.Capacity} // it may be unused
			continue
		}
		if arrived-known.asked >= beat {
			r.mustAsk, known.asked = true, arrived
		}
		r.mustAsk = r.mustAsk || after.bucket != known.bucket
		if outcomes[i] = out; !charge.Shadow {
			room = min(room, out.Remaining/max(charge.Cost, 1))
		}
	}
	blocks := s.freshBlocks(stale).at(now)
	if blocks.Wait() > 0 {
		room = 0
	} else if bans(step, outcomes).Wait() > 0 {
		r.mustAsk = true
	}
	r.window = int(min(room+s.spare+1, maxWindow))
	if r.refuses = blocks.Wait() > 0 || isRefusal(step, outcomes); r.refuses {
		waitForBlocks(step, outcomes, blocks)
		r.refusal = newResult(now, outcomes, blocks)
		r.refusal.Impaired = true // it proves no recovery
	}
	return r
}

func (s *snapshot) freshBlocks(stale staleness) (fresh blockEnds) {
	if s.blocksOf.sent > stale.key {
		fresh.key = s.blocks.key
	}
	if s.blocksOf.sent > stale.member {
		fresh.member = s.blocks.member
	}
	return fresh
}

// learn keeps the state that a call has left.
func (s *snapshot) learn(c *call, after *state, sent, received time.Duration, stale staleness) {
	// The server read its clock between sent and received. The offset moves no more
	// than it must, so that a wait that was promised is not stretched by a slow reply.
	s.offset = min(max(s.offset, after.now-received.Microseconds()), after.now-sent.Microseconds())
	s.now, s.received = after.now, received
	if c.wasRefused() {
		s.spare = max(s.spare-1, 0)
	} else if c.verb == take {
		s.spare = min(s.spare+2, maxWindow)
	}

	// Of two calls that overlapped, the later is the one that left more used or blocked.
	from := origin{sent, received}
	switch {
	case from.replaces(s.blocksOf, stale.ofBlocks()):
		s.blocks, s.blocksOf = after.blocks, from
	case sent > stale.ofBlocks():
		s.blocks, s.blocksOf = blockEnds{max(s.blocks.key, after.blocks.key), max(s.blocks.member, after.blocks.member)}, from
	}
	for i := range after.counters {
		fresh := counterCopy{after.counters[i], from, c.step.Charges[i].Rule, sent}
		switch known, stale := s.find(&fresh.rule), stale.of(&fresh.rule, false); {
		case known == nil:
			if len(s.copies) == maxCopies {
				s.copies = slices.Delete(s.copies, 0, 1)
			}
			s.copies = append(s.copies, fresh)
		case from.replaces(known.origin, stale), sent > stale && !fresh.isBehind(&known.counter):
			fresh.asked = max(sent, known.asked)
			*known = fresh
		}
	}
}

func (s *snapshot) find(r *core.Rule) *counterCopy {
	for i := range s.copies {
		if k := &s.copies[i].rule; k.Name == r.Name && k.Kind == r.Kind && k.Period == r.Period && k.PerMember == r.PerMember {
			return &s.copies[i]
		}
	}
	return nil
}
