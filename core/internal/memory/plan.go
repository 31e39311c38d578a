package memory

import (
	"hash/maphash"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// Rule is one limit, as the store needs it.
type Rule struct {
	algorithm.Rate
	Name      string
	Shadow    bool // it counts, but never keeps a request out
	PerMember bool
	InFlight  bool // its units are permits
	Ban       time.Duration

	id uint64 // set by Store.Plan
}

// Outcome is what a step came to for one rule.
type Outcome struct {
	algorithm.Outcome
	Delay     time.Duration  // only from a leaky bucket
	NextAfter time.Duration  // only from a sliding window: see algorithm.Log.NextAfter
	Mark      algorithm.Mark // where the units were charged
}

// Terms are what a request asks of [Plan.Take], besides its costs.
type Terms struct {
	MaxDelay time.Duration // the longest Delay that an enforced leaky bucket may give
	NoBan    bool          // a refusal starts no ban
	DryRun   bool          // only for a Fallback: nothing is spent
	HasTurn  bool          // it has a turn in the enforced leaky bucket already, which so cannot refuse it
}

// Plan is a limiter's rules, made ready for one store. Each of its methods is
// one atomic step on an owner's counters. They take a slice with an element for each
// rule, and return the time of the step in Unix microseconds. The outcomes go
// into a slice of the caller's, so that a step allocates nothing.
type Plan struct {
	store    *Store
	limiter  uint64 // the hash of its name
	rules    []Rule
	calendar bool // some rule goes by the wall clock
}

// Plan takes over the slice of rules. A counter is identified without its rule's N
// and Capacity, so that a key which changes plan keeps its counters.
func (s *Store) Plan(limiter string, rules []Rule) *Plan {
	type identity struct {
		limiter, limit uint64
		kind           algorithm.Kind
		period         int64
		perMember      bool
	}
	p := &Plan{store: s, limiter: maphash.String(s.seed, limiter), rules: rules}
	for i := range rules {
		r := &rules[i]
		r.id = maphash.Comparable(s.seed, identity{p.limiter, maphash.String(s.seed, r.Name), r.Kind, r.Period, r.PerMember})
		p.calendar = p.calendar || r.Kind.IsCalendar()
	}
	return p
}

// Take decides a request. If it is not blocked, and every enforced rule has room for
// its cost, all the rules that have room are charged; otherwise none is.
func (p *Plan) Take(o Owner, costs []int64, terms Terms, out []Outcome) (at int64, blocks algorithm.Blocks) {
	var s step
	s.begin(p, o)
	s.terms = terms
	may := spend
	if s.mayBeBlocked() {
		if blocks = s.blocks(); blocks.Wait() > 0 {
			may = check
		}
	}

	// The last rule is asked when all the others have answered, so it can spend
	// at once, and its counter is found only once.
	last := len(p.rules) - 1
	for i := range last {
		if !s.take(&p.rules[i], costs[i], check, &out[i]) {
			may = check
		}
	}
	switch {
	case s.take(&p.rules[last], costs[last], may, &out[last]) && may == spend:
		for i := range last {
			s.take(&p.rules[i], costs[i], spend, &out[i])
		}
	case blocks.Wait() == 0 && !terms.NoBan:
		blocks = s.ban(costs, out)
	}
	return s.end(), blocks
}

// TakeOne is Take for the commonest request: it has no member, and the plan has one
// rule, which is no leaky bucket and has no ban. It runs the same algorithms, but
// passes no slices, and steps a known token bucket right here. That saves a third of a
// decision's time.
func (p *Plan) TakeOne(key string, cost int64) (_ algorithm.Outcome, at int64, blocked time.Duration) {
	hash := maphash.Comparable(p.store.seed, key)
	var now instant
	if p.store.clock.custom == nil && !p.calendar {
		now = p.store.clock.after(time.Since(p.store.clock.origin))
	} else {
		now = p.store.clock.read(true)
	}
	sh := p.store.shardOf(hash)
	sh.mu.Lock()

	loc, r := location{hash, sh}, &p.rules[0]
	if c := sh.get(loc.slotHash(r.id)); c != nil && r.Kind == algorithm.Token && sh.blocks == 0 {
		if b := sh.bucket(c); b.Rate.N == r.N && b.Rate.Capacity == r.Capacity {
			// The bucket stays on its rate, so only its slot changes.
			b, out := b.Take(b.Rate, algorithm.Request{Now: now.steady, Cost: cost, Spend: true})
			c.setBucket(b)
			sh.restamp(c)
			sh.mu.Unlock()
			return out, now.wall, 0
		}
	}
	return p.takeOneOtherwise(loc, now, cost)
}

// takeOneOtherwise is the rest of TakeOne, which has locked the shard.
func (p *Plan) takeOneOtherwise(loc location, now instant, cost int64) (_ algorithm.Outcome, at int64, blocked time.Duration) {
	s, may := step{Plan: p, time: now, key: loc, member: loc}, spend
	if s.mayBeBlocked() {
		if blocked = s.blocks().Wait(); blocked > 0 {
			may = check
		}
	}
	var out Outcome
	s.take(&p.rules[0], cost, may, &out)
	return out.Outcome, s.end(), blocked
}

// Peek reports what is used, and changes nothing.
func (p *Plan) Peek(o Owner, out []Outcome) (int64, algorithm.Blocks) {
	var s step
	s.begin(p, o)
	s.terms.MaxDelay = math.MaxInt64
	for i := range p.rules {
		s.take(&p.rules[i], 0, peek, &out[i])
	}
	blocks := s.blocks()
	return s.end(), blocks
}

// Adjust charges each positive cost whether or not there is room, and refunds
// each negative one to its mark. It sets only Charged and Mark in the outcomes.
func (p *Plan) Adjust(o Owner, costs []int64, marks []algorithm.Mark, out []Outcome) int64 {
	var s step
	s.begin(p, o)
	s.adjust(costs, marks, math.MaxInt64, out)
	return s.end()
}

// AdjustUntil is Adjust, but changes nothing from until on, and a fixed window that it
// opens ends by then. It also reports what Peek would afterwards.
func (p *Plan) AdjustUntil(o Owner, costs []int64, marks []algorithm.Mark, until int64, out []Outcome) int64 {
	var s step
	s.begin(p, o)
	s.adjust(costs, marks, until, out)
	s.terms.MaxDelay = math.MaxInt64
	for i := range p.rules {
		charged, mark := out[i].Charged, out[i].Mark
		s.take(&p.rules[i], 0, peek, &out[i])
		out[i].Charged, out[i].Mark = charged, mark
	}
	return s.end()
}

// adjust takes until by the wall clock, as the time of a step is reported.
func (s *step) adjust(costs []int64, marks []algorithm.Mark, until int64, out []Outcome) {
	for i := range s.rules {
		switch out[i].Mark = marks[i]; {
		case s.time.wall >= until:
		case costs[i] > 0:
			left := min(until, s.time.wall+algorithm.MaxPeriod.Microseconds()) - s.time.wall
			out[i].Charged, out[i].Mark = s.charge(&s.rules[i], costs[i], s.time.steady+left)
		case costs[i] < 0:
			out[i].Mark = s.refund(&s.rules[i], -costs[i], marks[i])
		}
	}
}

// Reset forgets the member's counters and block. If the member is "", it forgets
// the key's too.
func (p *Plan) Reset(o Owner) {
	var s step
	s.begin(p, o)
	s.reset(o)
	s.end()
}

func (s *step) reset(o Owner) {
	for i := range s.rules {
		if r := &s.rules[i]; r.PerMember || o.Member == "" {
			s.drop(r)
		}
	}
	s.saveBlock(true, 0)
	if o.Member == "" {
		s.saveBlock(false, 0)
	}
}
