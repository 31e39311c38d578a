package core

import "time"

// The leaky bucket is the token bucket read as a queue: what is used is the
// work ahead of a request, which waits until that has drained. So it admits
// the same requests, but lets them go evenly, at the price of holding them.

// pace is take, with a delay.
func (b bucket) pace(r *rate, a *ask, maxDelay time.Duration, out *Outcome) bucket {
	out.Delay = duration(b.until - max(a.now, b.seen))
	if out.Delay <= maxDelay {
		return b.take(r, a, out)
	}
	b.take(r, &ask{now: a.now, cost: a.cost}, out)
	out.Wait = max(out.Wait, duration(b.until-micros(maxDelay)-a.now))
	return b
}

// leave is refund for the last in the queue. For any other it does nothing:
// those behind have been given their times, and a newcomer would share one.
func (b bucket) leave(r *rate, now, units int64, mark Mark, out *Outcome) bucket {
	if mark != b.mark(r) {
		return b
	}
	b = b.refund(r, now, units)
	out.Mark = b.mark(r)
	return b
}

// mark is the exact end of the queue. It holds the rate too, since a longer
// queue at a faster rate can end at the same time.
func (b bucket) mark(r *rate) Mark { return Mark{b.until, b.slack, r.n} }
