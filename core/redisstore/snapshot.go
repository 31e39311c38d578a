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
	received time.Duration // the latest reply
	now      int64         // the store's time in that reply, in Unix microseconds
	offset   int64         // the server's time at the origin, as near as is known but never more

	// spare is how many calls may be under way beyond those that the copies have room
	// for. It rises with each admission and falls with each refusal. So however quickly
	// units come back, some calls find none, and their replies refuse the backlog too.
	spare int64
}

type counterCopy struct {
	counter
	rule           core.Rule
	sent, received time.Duration // of the call that brought it
	asked          time.Duration // when a call was last let through to renew it
}

// recollection is what a snapshot says of one step.
type recollection struct {
	refuses bool
	refusal core.Result

	// mustAsk says that the server should hear of the step although it is refused:
	// the snapshot is a beat old, or the step would move a bucket to a faster rate.
	mustAsk bool

	// window is how many of the key's calls are worth having under way.
	window int
}

func unknown() recollection { return recollection{window: maxWindow} }

func (r *recollection) isAnswer() bool { return r.refuses && !r.mustAsk }

// recall decides a step on the copies. now is from [readClock], and copies that
// were asked for before forgotten are stale.
func (s *snapshot) recall(step *core.Step, now int64, arrived, forgotten time.Duration) (r recollection) {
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
		if known == nil || known.sent <= forgotten || charge.Cost < 0 || rate.Check() != nil {
			return unknown()
		}
		after, out := known.take(&rate, charge, now, step.MaxDelay, false)
		if arrived-known.asked >= beat {
			r.mustAsk, known.asked = true, arrived
		}
		r.mustAsk = r.mustAsk || after.bucket != known.bucket
		if outcomes[i] = out; !charge.Shadow {
			room = min(room, out.Remaining/max(charge.Cost, 1))
		}
	}
	r.window = int(min(room+s.spare+1, maxWindow))
	if r.refuses = isRefusal(step, outcomes); r.refuses {
		r.refusal = core.Result{Now: time.UnixMicro(now), Outcomes: outcomes, Impaired: true} // it proves no recovery
	}
	return r
}

// learn keeps the counters as a call has left them.
func (s *snapshot) learn(c *call, counters []counter, sent, received, forgotten time.Duration) {
	// The server read its clock between sent and received. The offset moves no more
	// than it must, so that a wait that was promised is not stretched by a slow reply.
	now := c.result.Now.UnixMicro()
	s.offset = min(max(s.offset, now-received.Microseconds()), now-sent.Microseconds())
	s.now, s.received = now, received
	if isRefusal(&c.step, c.result.Outcomes) {
		s.spare = max(s.spare-1, 0)
	} else if c.verb == take {
		s.spare = min(s.spare+2, maxWindow)
	}

	for i := range counters {
		fresh := counterCopy{counters[i], c.step.Charges[i].Rule, sent, received, sent}
		switch known := s.find(&fresh.rule); {
		case known == nil:
			if len(s.copies) == maxCopies {
				s.copies = slices.Delete(s.copies, 0, 1)
			}
			s.copies = append(s.copies, fresh)
		// Replies to calls that overlapped can come in either order. The later step
		// is then the one that left more used.
		case sent > known.received, known.sent <= forgotten, sent > forgotten && !fresh.isBehind(&known.counter):
			fresh.asked = max(sent, known.asked)
			*known = fresh
		}
	}
}

func (s *snapshot) find(r *core.Rule) *counterCopy {
	for i := range s.copies {
		if known := &s.copies[i]; known.rule.Name == r.Name && known.rule.Kind == r.Kind && known.rule.Period == r.Period {
			return known
		}
	}
	return nil
}
