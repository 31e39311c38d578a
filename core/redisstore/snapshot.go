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

	// spare is how many calls may be under way beyond those that the copies have room
	// for. Without any, a key whose bucket refills quickly would always be admitted and
	// never refused, and its backlog would time out. It rises with each admission and
	// falls with each refusal, so that some calls find no room, and refuse the backlog too.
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

// replaces reports whether a copy is sure to be newer than an old one, or that one is
// stale. If not, the calls overlapped, and their replies can have come in either order.
func (o origin) replaces(old origin, stale time.Duration) bool {
	return o.sent > old.received || old.sent <= stale
}

// staleness says when this replica last changed what a snapshot holds.
type staleness struct {
	all    time.Duration
	shared time.Duration // the key's own counters, which other members' refunds change too
}

func (st staleness) of(r *core.Rule) time.Duration {
	if r.PerMember {
		return st.all
	}
	return st.shared
}

// recollection is what a snapshot says of one step.
type recollection struct {
	refuses bool
	refusal core.Result

	// mustAsk says that the server should hear of the step although it is refused:
	// the snapshot is a beat old, or the step would start a ban or move a bucket to a
	// faster rate.
	mustAsk bool

	// window is how many of the key's calls are worth having under way.
	window int
}

func unknown() recollection { return recollection{window: maxWindow} }

func (r *recollection) isAnswer() bool { return r.refuses && !r.mustAsk }

// recall decides a step on the copies. now is from [readClock].
func (s *snapshot) recall(step *core.Step, now int64, arrived time.Duration, stale staleness) (r recollection) {
	if s.blocksOf.sent <= stale.all {
		return unknown()
	}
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
		if known == nil || known.sent <= stale.all || charge.Cost < 0 || rate.Check() != nil {
			return unknown()
		}
		after, out := known.take(&rate, charge, now, step.MaxDelay, false)
		// Another member's refund only adds room, so it matters only where there was none.
		if out.Wait > 0 && !charge.Shadow && known.sent <= stale.of(&charge.Rule) {
			return unknown()
		}
		if arrived-known.asked >= beat {
			r.mustAsk, known.asked = true, arrived
		}
		r.mustAsk = r.mustAsk || after.bucket != known.bucket
		if outcomes[i] = out; !charge.Shadow {
			room = min(room, out.Remaining/max(charge.Cost, 1))
		}
	}
	blocks := s.blocks.at(now)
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
	case from.replaces(s.blocksOf, stale.all):
		s.blocks, s.blocksOf = after.blocks, from
	case sent > stale.all:
		s.blocks, s.blocksOf = blockEnds{max(s.blocks.key, after.blocks.key), max(s.blocks.member, after.blocks.member)}, from
	}
	for i := range after.counters {
		fresh := counterCopy{after.counters[i], from, c.step.Charges[i].Rule, sent}
		switch known, stale := s.find(&fresh.rule), stale.of(&fresh.rule); {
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
