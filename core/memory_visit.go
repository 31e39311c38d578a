package core

import (
	"math"
	"time"
)

// visit is one call's work on the counters of one key, with their shard
// locked: it loads each from its slot, runs its algorithm and saves it.
type visit struct {
	store    *MemoryStore
	shard    *shard
	key      uint64
	rules    []rule
	now      instant
	maxDelay time.Duration
}

// access is how much a take may change.
type access uint8

const (
	peek    access = iota // nothing
	consult               // a bucket's plan
	spend                 // that, and what is used
)

// place is where a counter is, or would be.
type place struct {
	hash  uint64
	index int
	slot  *slot // nil if there is none
}

func (v *visit) hash(r *rule) uint64 { return max(v.key^r.id, 1) }

// owns reports whether hash is one of the counters that the call works on.
func (v *visit) owns(hash uint64) bool {
	for i := range v.rules {
		if v.hash(&v.rules[i]) == hash {
			return true
		}
	}
	return false
}

func (v *visit) find(r *rule) place {
	p := place{hash: v.hash(r)}
	i, found := v.shard.find(p.hash)
	if found {
		p.index, p.slot = i, &v.shard.slots[i]
	}
	return p
}

func (p place) live(now int64) bool { return p.slot != nil && p.slot.until > now }

func (v *visit) take(r *rule, cost int64, may access, out *Outcome) {
	*out = Outcome{}
	p := v.find(r)
	a := ask{now: v.now.of(r.kind), cost: cost, maxDelay: v.maxDelay, spend: may == spend}
	switch r.kind {
	case KindToken, KindLeaky:
		b, was := v.bucket(p, r)
		replanned := was.n != r.n || was.capacity != r.capacity
		if replanned {
			b = b.replan(was, &r.rate, a.now)
		}
		if r.kind == KindToken {
			b = b.take(&r.rate, a, out)
		} else {
			if r.Shadow {
				a.maxDelay = math.MaxInt64
			}
			b = b.pace(&r.rate, a, out)
		}
		if out.Charged > 0 || replanned && may != peek {
			v.saveBucket(p, &r.rate, b)
		}
	case KindSliding:
		var inline [2]logEntry
		if l := v.log(p, &inline).take(r, a, out); out.Charged > 0 {
			v.saveLog(p, &r.rate, l)
		}
	default:
		if w := p.window(a.now).take(r, a, out); out.Charged > 0 {
			v.saveWindow(p, &r.rate, w)
		}
	}
}

func (v *visit) adjust(r *rule, cost int64, mark Mark, out *Outcome) {
	p, now := v.find(r), v.now.of(r.kind)
	out.Mark = mark
	if cost == 0 || cost < 0 && !p.live(now) {
		return
	}
	switch r.kind {
	case KindToken, KindLeaky:
		b, plan := v.bucket(p, r) // settling is no decision: the plan stays
		switch {
		case cost > 0:
			b = b.charge(plan, now, cost, out)
		case r.kind == KindLeaky:
			b = b.leave(plan, now, -cost, mark, out)
		default:
			b = b.refund(plan, now, -cost)
		}
		v.saveBucket(p, plan, b)
	case KindSliding:
		var inline [2]logEntry
		if l := v.log(p, &inline); cost > 0 {
			v.saveLog(p, &r.rate, l.charge(r, now, cost, out))
		} else {
			v.saveLog(p, &r.rate, l.refund(r, -cost, mark))
		}
	default:
		if w := p.window(now); cost > 0 {
			v.saveWindow(p, &r.rate, w.charge(r, now, cost, out))
		} else {
			v.saveWindow(p, &r.rate, w.refund(-cost, mark))
		}
	}
}

func (p place) window(now int64) window {
	if !p.live(now) {
		return window{}
	}
	return p.slot.window()
}

func (v *visit) saveWindow(p place, r *rate, w window) {
	if w.used == 0 {
		v.drop(p)
		return
	}
	v.save(p, r, w.end, w.used, 0)
}

// bucket also returns the rate that the bucket refills at.
func (v *visit) bucket(p place, r *rule) (bucket, *rate) {
	if !p.live(v.now.steady) {
		return fullBucket(v.now.steady), &r.rate
	}
	return p.slot.bucket(), &v.shard.plans[p.slot.plan()].rate
}

func (v *visit) saveBucket(p place, r *rate, b bucket) {
	if b.until == b.seen {
		v.drop(p)
		return
	}
	v.save(p, r, b.until, b.seen, b.slack)
}

// log uses inline for a log that has no block in the arena.
func (v *visit) log(p place, inline *[2]logEntry) slidingLog {
	switch {
	case p.slot == nil:
		return slidingLog{entries: inline[:0]}
	case p.slot.detail() == 0:
		inline[0] = logEntry{p.slot.until, p.slot.value}
		return slidingLog{inline[:1], p.slot.value}
	}
	return slidingLog{v.shard.logs.get(logRef(p.slot.detail())), p.slot.value}
}

func (v *visit) saveLog(p place, r *rate, l slidingLog) {
	if l.used == 0 {
		v.drop(p)
		return
	}
	var old, ref logRef
	if p.slot != nil {
		old = logRef(p.slot.detail())
	}
	sh, until := v.shard, l.until()
	if len(l.entries) == 1 {
		sh.logs.free(old)
	} else {
		if sh.logs == nil {
			sh.logs = new(logArena)
		}
		ref = sh.logs.put(old, l.entries)
	}
	v.save(p, r, until, l.used, int64(ref))
}

func (v *visit) save(p place, r *rate, until, value, detail int64) {
	sh, s := v.shard, p.slot
	var plan int
	if s == nil {
		v.makeRoom(p.hash)
		s, plan = sh.insert(p.hash), sh.holdPlan(r)
	} else if plan = s.plan(); sh.plans[plan].n != r.n || sh.plans[plan].capacity != r.capacity {
		sh.plans[plan].slots--
		plan = sh.holdPlan(r)
	}
	if p.slot == nil || until < s.until {
		v.store.sweepBy(v.now.steady + until - v.now.of(r.kind))
	}
	s.until, s.value = until, value
	s.setExtra(plan, detail)
}

func (v *visit) drop(p place) {
	if p.slot == nil {
		return
	}
	v.shard.release(p.slot)
	v.shard.remove(p.index)
	v.store.keys.Add(-1)
	v.store.sweepBy(v.now.steady) // the table may be able to shrink
}
