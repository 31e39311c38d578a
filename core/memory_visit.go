package core

import (
	"hash/maphash"
	"math"
	"time"
)

// visit is one call's work on the counters of one key, with their shard
// locked: it loads each from its slot, runs its algorithm and saves it.
// Its fields are set in place, since copying a struct this size is slow.
type visit struct {
	store    *MemoryStore
	rules    []rule
	now      instant
	cost     int64
	maxDelay time.Duration

	shard *shard
	key   uint64

	// The counter at hand.
	rule  *rule
	slot  *slot // nil if there is none
	index int
	ask   ask
}

// lock locks the one shard that holds all the counters of key.
func (v *visit) lock(key string) {
	v.key = maphash.String(v.store.seed, key)
	v.shard = &v.store.shards[v.key&uint64(len(v.store.shards)-1)]
	v.shard.mu.Lock()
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

// find makes r's the counter at hand.
func (v *visit) find(r *rule) {
	v.rule, v.slot, v.ask.now = r, nil, v.now.of(r.kind)
	if i, found := v.shard.find(v.hash(r)); found {
		v.index, v.slot = i, &v.shard.slots[i]
	}
}

func (v *visit) live() bool { return v.slot != nil && v.slot.until > v.ask.now }

// access is how much a take may change.
type access uint8

const (
	peek    access = iota // nothing
	consult               // a bucket's plan
	spend                 // that, and what is used
)

// takeAll spends on all the rules or none.
func (v *visit) takeAll(out []Outcome) {
	// The last counter is asked when all others have answered, so it can spend at once.
	last, may := len(v.rules)-1, spend
	for i := range last {
		if v.take(&v.rules[i], consult, &out[i]); v.rule.blocks(&out[i]) {
			may = consult
		}
	}
	if v.take(&v.rules[last], may, &out[last]); may == spend && !v.rule.blocks(&out[last]) {
		for i := range last {
			v.take(&v.rules[i], spend, &out[i])
		}
	}
}

// take fills in out, which is zero or from an earlier take that spent nothing.
func (v *visit) take(r *rule, may access, out *Outcome) {
	v.ask.cost, v.ask.spend = r.price(v.cost), may == spend
	v.find(r)
	switch v.rule.kind {
	case KindToken, KindLeaky:
		v.takeBucket(may, out)
	case KindSliding:
		v.takeLog(out)
	default:
		if w := v.window().take(v.rule, &v.ask, out); out.Charged > 0 {
			v.saveWindow(w)
		}
	}
}

func (v *visit) takeBucket(may access, out *Outcome) {
	r := &v.rule.rate
	b, was := v.bucket()
	changed := false
	if !was.samePlan(r) {
		b, changed = b.replan(was, r, v.ask.now), may != peek
	}
	switch {
	case r.kind == KindToken:
		b = b.take(r, &v.ask, out)
	case v.rule.Shadow:
		b = b.pace(r, &v.ask, math.MaxInt64, out)
	default:
		b = b.pace(r, &v.ask, v.maxDelay, out)
	}
	if changed || out.Charged > 0 {
		v.saveBucket(&v.rule.rate, b)
	}
}

func (v *visit) takeLog(out *Outcome) {
	var inline [2]logEntry
	if l := v.log(&inline).take(v.rule, &v.ask, out); out.Charged > 0 {
		v.saveLog(l)
	}
}

func (v *visit) adjust(r *rule, cost int64, mark Mark, out *Outcome) {
	v.find(r)
	out.Mark = mark
	if cost == 0 || cost < 0 && !v.live() {
		return
	}
	switch now := v.ask.now; r.kind {
	case KindToken, KindLeaky:
		b, plan := v.bucket() // settling is no decision: the plan stays
		switch {
		case cost > 0:
			b = b.charge(plan, now, cost, out)
		case r.kind == KindLeaky:
			b = b.leave(plan, now, -cost, mark, out)
		default:
			b = b.refund(plan, now, -cost)
		}
		v.saveBucket(plan, b)
	case KindSliding:
		var inline [2]logEntry
		if l := v.log(&inline); cost > 0 {
			v.saveLog(l.charge(r, now, cost, out))
		} else {
			v.saveLog(l.refund(r, -cost, mark))
		}
	default:
		if w := v.window(); cost > 0 {
			v.saveWindow(w.charge(r, now, cost, out))
		} else {
			v.saveWindow(w.refund(-cost, mark))
		}
	}
}
