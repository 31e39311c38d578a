package core

// These methods move the counter at hand between its slot and the state that
// its algorithm works on.

func (v *visit) window() window {
	if !v.live() {
		return window{}
	}
	return window{end: v.slot.until, used: v.slot.value}
}

func (v *visit) saveWindow(w window) {
	if w.used == 0 {
		v.drop()
		return
	}
	v.save(&v.rule.rate, w.end, w.used, 0)
}

func (s *slot) bucket() bucket { return bucket{seen: s.value, until: s.until, slack: s.detail()} }

// bucket also returns the rate that the bucket refills at.
func (v *visit) bucket() (bucket, *rate) {
	if !v.live() {
		return fullBucket(v.ask.now), &v.rule.rate
	}
	return v.slot.bucket(), &v.shard.plans[v.slot.plan()].rate
}

func (v *visit) saveBucket(r *rate, b bucket) {
	if b.until == b.seen {
		v.drop()
		return
	}
	v.save(r, b.until, b.seen, b.slack)
}

// log uses inline for a log that has no block in the arena.
func (v *visit) log(inline *[2]logEntry) slidingLog {
	switch s := v.slot; {
	case s == nil:
		return slidingLog{entries: inline[:0]}
	case s.detail() == 0:
		inline[0] = logEntry{s.until, s.value}
		return slidingLog{inline[:1], s.value}
	default:
		return slidingLog{v.shard.logs.get(logRef(s.detail())), s.value}
	}
}

func (v *visit) saveLog(l slidingLog) {
	if l.used == 0 {
		v.drop()
		return
	}
	var old, ref logRef
	if v.slot != nil {
		old = logRef(v.slot.detail())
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
	v.save(&v.rule.rate, until, l.used, int64(ref))
}

func (v *visit) save(r *rate, until, value, detail int64) {
	s := v.slot
	if s == nil || until < s.until || !v.shard.plans[s.plan()].samePlan(r) {
		s = v.prepare(r, until)
	}
	s.until, s.value = until, value
	s.setExtra(s.plan(), detail)
}

// prepare returns the counter's slot, made if need be, with r as its plan, and
// tells the sweeper when it will expire.
func (v *visit) prepare(r *rate, until int64) *slot {
	sh, s := v.shard, v.slot
	if s == nil {
		hash := v.hash(v.rule)
		v.makeRoom(hash)
		s = sh.insert(hash)
	} else {
		sh.plans[s.plan()].slots--
	}
	s.setExtra(sh.holdPlan(r), 0)
	v.store.sweepBy(v.now.steady + until - v.ask.now)
	return s
}

func (v *visit) drop() {
	if v.slot == nil {
		return
	}
	v.shard.release(v.slot)
	v.shard.remove(v.index)
	v.store.keys.Add(-1)
	v.store.sweepBy(v.now.steady) // the table may be able to shrink
}
