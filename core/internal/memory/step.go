package memory

import (
	"hash/maphash"
	"math"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// step is one call's work on the counters of one key and member.
type step struct {
	*Plan
	time        instant
	key, member location // their shards are locked from begin to end
	terms       Terms
}

func (s *step) begin(p *Plan, o Owner) {
	s.Plan, s.time = p, p.store.clock.read(p.calendar)
	s.key = p.store.locationOf(maphash.Comparable(p.store.seed, o.Key))
	if o.Member == "" { // it stays with its key, so that most steps lock only one shard
		s.member = s.key
		s.key.shard.mu.Lock()
		return
	}
	s.member = p.store.locationOfMember(s.key, o.Member)
	lockBoth(s.key.shard, s.member.shard)
}

// end returns the time of the step.
func (s *step) end() int64 {
	s.key.shard.mu.Unlock()
	if s.member.shard != s.key.shard {
		s.member.shard.mu.Unlock()
	}
	return s.time.wall
}

func (s *step) locationFor(member bool) location {
	if member {
		return s.member
	}
	return s.key
}

// locate returns the shard that r's counter belongs in, and the hash of its slot.
func (s *step) locate(r *Rule) (*shard, uint64) {
	loc := s.locationFor(r.PerMember)
	return loc.shard, loc.slotHash(r.id)
}

// slotOf returns r's slot, or nil.
func (s *step) slotOf(r *Rule) *slot { return s.locationFor(r.PerMember).get(r.id) }

// owns reports whether hash is one of the counters or blocks that the step works on.
func (s *step) owns(hash uint64) bool {
	for i := range s.rules {
		if r := &s.rules[i]; s.locationFor(r.PerMember).holds(r.id, hash) {
			return true
		}
	}
	return s.key.holds(s.blockID(false), hash) || s.member.holds(s.blockID(true), hash)
}

// holds reports whether hash is the slot of the counter or block with that id, or one that a [Fallback] keeps beside it.
func (loc location) holds(id, hash uint64) bool {
	return hash == loc.slotHash(id) || hash == loc.slotHash(restID(id)) || hash == loc.slotHash(nextID(id)) || hash == loc.slotHash(sentID(id))
}

// access is how much a take may change.
type access uint8

const (
	peek  access = iota // nothing
	check               // only the rate of a bucket, which a refusal can raise
	spend               // also what is used
)

// take asks r's counter for room, and reports whether it lets the request in.
func (s *step) take(r *Rule, cost int64, may access, out *Outcome) (admits bool) {
	sh, hash := s.locate(r)
	c := sh.get(hash)
	if c != nil { // This is shard.use, which is too large for the compiler to inline.
		sh.restamp(c)
	}
	req := algorithm.Request{Now: s.time.of(r.Kind), Cost: cost, Spend: may == spend}
	switch r.Kind {
	case algorithm.Token, algorithm.Leaky:
		var b algorithm.Bucket
		before := sh.bucket(c)
		if r.Kind == algorithm.Token {
			b, out.Outcome = before.Take(&r.Rate, req)
		} else {
			maxDelay := s.terms.MaxDelay
			if r.Shadow { // it holds no request, so no delay is too long
				maxDelay = math.MaxInt64
			}
			b, out.Outcome, out.Delay = before.Pace(&r.Rate, req, maxDelay)
			if s.terms.HasTurn && !r.Shadow {
				out.Wait = 0
			}
		}
		if out.Mark = b.Mark(); b != before && may != peek {
			s.saveBucket(r, c, b)
		}
	case algorithm.Sliding:
		var l algorithm.Log
		if l, out.Outcome = sh.log(c, new(inlineLog)).Take(&r.Rate, req); out.Charged > 0 {
			out.NextAfter = l.NextAfter(&r.Rate, req.Now)
			out.Mark = s.saveLog(r, c, l)
		}
	default:
		var w algorithm.Window
		if w, out.Outcome = c.window().Take(&r.Rate, req); out.Charged > 0 {
			out.Mark = w.Mark()
			s.saveWindow(r, c, w)
		}
	}
	if out.Wait > 0 && may != peek && c != nil && r.Capacity < sh.rateOf(c).Capacity {
		c.extra |= usedUp
	}
	return out.Wait == 0 || r.Shadow
}

// charge adds units to r's counter, whether or not it has room. A fixed window that it opens ends by until.
func (s *step) charge(r *Rule, units, until int64) (int64, algorithm.Mark) {
	sh, hash := s.locate(r)
	c, now := sh.use(hash), s.time.of(r.Kind)
	switch r.Kind {
	case algorithm.Token, algorithm.Leaky:
		b, charged := sh.bucket(c).Charge(&r.Rate, now, units)
		s.saveBucket(r, c, b)
		return charged, b.Mark()
	case algorithm.Sliding:
		l, charged := sh.log(c, new(inlineLog)).Charge(&r.Rate, now, units)
		return charged, s.saveLog(r, c, l)
	default:
		w, charged := c.window().ChargeUntil(&r.Rate, now, units, until)
		s.saveWindow(r, c, w)
		return charged, w.Mark()
	}
}

// refund gives units back to r's counter, and returns the mark under which the
// rest of their charge can be given back.
func (s *step) refund(r *Rule, units int64, mark algorithm.Mark) algorithm.Mark {
	sh, hash := s.locate(r)
	c, now := sh.use(hash), s.time.of(r.Kind)
	switch {
	case r.Kind.IsBucket():
		before := sh.bucket(c)
		b, rest := before.Refund(&r.Rate, now, units, mark)
		if b != before {
			s.saveBucket(r, c, b)
		}
		return rest
	case c == nil || c.until <= now:
	case r.Kind == algorithm.Sliding:
		s.saveLog(r, c, sh.log(c, new(inlineLog)).Refund(&r.Rate, now, units, mark))
	default:
		s.saveWindow(r, c, c.window().Refund(now, units, mark))
	}
	return mark
}
