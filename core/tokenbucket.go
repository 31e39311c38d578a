package core

// bucket is the token bucket: it starts full, refills continuously and admits
// at once, so it allows a burst of its capacity on top of the steady rate.
//
// It is kept as the time at which it will be full again. What is used is
// measured in ticks: a unit is per ticks, and n ticks come back every
// microsecond. Both are whole numbers, so nothing is rounded and nothing drifts.
//
// A bucket whose time has come must be replaced by fullBucket.
type bucket struct {
	seen  int64 // when it last changed; an earlier clock reading counts as this
	until int64 // when it is full, rounded up
	slack int64 // the ticks by which until was rounded up, below n
}

func fullBucket(now int64) bucket { return bucket{seen: now, until: now} }

// bucketAt is the bucket that has the given ticks used at now.
func bucketAt(r *rate, now int64, used uint128) bucket {
	refill, slack := used.divUp(r.n)
	return bucket{seen: now, until: now + refill, slack: slack}
}

// used returns the time that counts as now, and the ticks used then.
func (b bucket) used(r *rate, now int64) (int64, uint128) {
	now = max(now, b.seen)
	return now, mul(b.until-now, r.n).sub(uint128{lo: uint64(b.slack)})
}

func (b bucket) take(r *rate, a *ask, out *Outcome) bucket {
	now, used := b.used(r, a.now)
	if allowed := mul(r.capacity-r.need(a.cost), r.per); allowed.less(used) {
		wait, _ := used.sub(allowed).divUp(r.n)
		out.Wait = duration(now + wait - a.now)
	} else if a.spend && a.cost > r.capacity {
		return b.overdraw(r, a, out)
	} else if a.spend && a.cost > 0 {
		used = used.add(mul(a.cost, r.per))
		b = bucketAt(r, now, used)
		out.Charged = a.cost
		out.Mark = b.mark(r)
	}
	units, _ := used.divUp(r.per)
	out.Remaining = max(r.capacity-units, 0)
	out.ResetAfter = duration(b.until - a.now)
	return b
}

func (b bucket) charge(r *rate, now, cost int64, out *Outcome) bucket {
	now, used := b.used(r, now)
	out.Charged = min(cost, r.debtRoom(used))
	b = bucketAt(r, now, used.add(mul(out.Charged, r.per)))
	out.Mark = b.mark(r)
	return b
}

// overdraw is the end of a take that puts a full bucket in debt.
func (b bucket) overdraw(r *rate, a *ask, out *Outcome) bucket {
	b = b.charge(r, a.now, a.cost, out)
	out.Remaining, out.ResetAfter = 0, duration(b.until-a.now)
	return b
}

// refund gives units back, up to a full bucket.
func (b bucket) refund(r *rate, now, units int64) bucket {
	now, used := b.used(r, now)
	back := mul(units, r.per)
	if used.less(back) {
		back = used
	}
	return bucketAt(r, now, used.sub(back))
}

// replan carries what is used over to another rate. A smaller plan caps it, or
// a large plan's use could lock its owner out of a small one for months.
func (b bucket) replan(from, to *rate, now int64) bucket {
	now, used := b.used(from, now)
	smaller := to.n < from.n || to.capacity < from.capacity
	if full := mul(to.capacity, to.per); smaller && full.less(used) {
		used = full
	}
	return bucketAt(to, now, used)
}

// debtRoom is how many more units a bucket can take before its debt saturates.
func (r *rate) debtRoom(used uint128) int64 {
	units, _ := used.divUp(r.per)
	return max(min(maxUse, mul(micros(maxDebt), r.n).div(r.per))-units, 0)
}
