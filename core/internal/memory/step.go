package memory

import (
	"hash/maphash"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// step is one call's work on the counters of one key.
type step struct {
	*Plan
	time  instant
	key   uint64 // the key's hash
	shard *shard // locked from begin to end
}

func (s *step) begin(p *Plan, key string) {
	s.Plan, s.time, s.key = p, p.store.clock.read(p.calendar), maphash.Comparable(p.store.seed, key)
	s.shard = p.store.shardOf(s.key)
	s.shard.mu.Lock()
}

// end returns the time of the step.
func (s *step) end() int64 {
	s.shard.mu.Unlock()
	return s.time.wall
}

// owns reports whether hash is one of the counters that the step works on.
func (s *step) owns(hash uint64) bool {
	for i := range s.rules {
		if s.rules[i].hash(s.key) == hash {
			return true
		}
	}
	return false
}

// access is how much a take may change.
type access uint8

const (
	peek  access = iota // nothing
	check               // only the rate of a bucket, which a refusal can raise
	spend               // also what is used
)

// take asks r's counter for room, and reports whether it lets the request in.
func (s *step) take(r *Rule, cost int64, maxDelay time.Duration, may access, out *Outcome) (admits bool) {
	c := s.shard.get(r.hash(s.key))
	req := algorithm.Request{Now: s.time.of(r.Kind), Cost: cost, Spend: may == spend}
	switch r.Kind {
	case algorithm.Token, algorithm.Leaky:
		var b algorithm.Bucket
		before := s.shard.bucket(c)
		if r.Kind == algorithm.Token {
			b, out.Outcome = before.Take(&r.Rate, req)
		} else {
			if r.Shadow { // it holds no request, so no delay is too long
				maxDelay = math.MaxInt64
			}
			b, out.Outcome, out.Delay = before.Pace(&r.Rate, req, maxDelay)
			out.Mark = b.Mark()
		}
		if b != before && may != peek {
			s.saveBucket(r, c, b)
		}
	case algorithm.Sliding:
		var l algorithm.Log
		if l, out.Outcome = s.shard.log(c, new(inlineLog)).Take(&r.Rate, req); out.Charged > 0 {
			out.Mark = s.saveLog(r, c, l)
		}
	default:
		var w algorithm.Window
		if w, out.Outcome = c.window().Take(&r.Rate, req); out.Charged > 0 {
			out.Mark = w.Mark()
			s.saveWindow(r, c, w)
		}
	}
	if out.Wait > 0 && may != peek && r.Capacity < s.shard.rateOf(c).Capacity {
		c.extra |= overCapacity
	}
	return out.Wait == 0 || r.Shadow
}

// charge adds units to r's counter, whether or not it has room.
func (s *step) charge(r *Rule, units int64) (int64, algorithm.Mark) {
	c, now := s.shard.get(r.hash(s.key)), s.time.of(r.Kind)
	switch r.Kind {
	case algorithm.Token, algorithm.Leaky:
		b, charged := s.shard.bucket(c).Charge(&r.Rate, now, units)
		s.saveBucket(r, c, b)
		return charged, b.Mark()
	case algorithm.Sliding:
		l, charged := s.shard.log(c, new(inlineLog)).Charge(&r.Rate, now, units)
		return charged, s.saveLog(r, c, l)
	default:
		w, charged := c.window().Charge(&r.Rate, now, units)
		s.saveWindow(r, c, w)
		return charged, w.Mark()
	}
}

// refund gives units back to r's counter, and returns the mark under which the
// rest of their charge can be given back.
func (s *step) refund(r *Rule, units int64, mark algorithm.Mark) algorithm.Mark {
	c, now := s.shard.get(r.hash(s.key)), s.time.of(r.Kind)
	if c == nil || c.until <= now {
		return mark
	}
	switch r.Kind {
	case algorithm.Token:
		s.saveBucket(r, c, s.shard.bucket(c).Refund(now, units))
	case algorithm.Leaky:
		var b algorithm.Bucket
		b, mark = s.shard.bucket(c).Leave(now, units, mark)
		s.saveBucket(r, c, b)
	case algorithm.Sliding:
		s.saveLog(r, c, s.shard.log(c, new(inlineLog)).Refund(&r.Rate, now, units, mark))
	default:
		s.saveWindow(r, c, c.window().Refund(now, units, mark))
	}
	return mark
}
