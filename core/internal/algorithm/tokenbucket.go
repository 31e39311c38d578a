package algorithm

import (
	"time"
)

// Bucket is the token bucket, in the form known as GCRA, the generic cell rate
// algorithm: it keeps no count of tokens, only the time when it will be full.
//
// Its promise: a bucket holds Capacity units and starts full. A request takes
// its cost out, or is refused if less is left. Units flow back evenly, N in each
// Period, until the bucket is full again.
//
// Its trade-off: it allows a burst, so one Period can see Capacity + N units.
//
// At 1 unit each 2 s, with a capacity of 3:
//
//	time  used before  cost  answer    used after  full at
//	 0 s            0     2  admitted           2      4 s
//	 1 s          1.5     1  admitted         2.5      6 s
//	 1 s          2.5     1  wait 1 s         2.5      6 s  (until only 2 are used)
//	 2 s            2     1  admitted           3      8 s
//	20 s            0     3  admitted           3     26 s
//
// To keep fractions exact, use is measured in small parts of a unit, called ticks.
// A unit has a tick for each microsecond of the Period, so N ticks come back each
// microsecond. At 3 a second, a unit is 1,000,000 ticks and 3 come back each microsecond.
//
// # When the rate changes
//
// A key that changes plan keeps its bucket, so a request may bring another rate
// than the one that the bucket refills at. The Period is always the same.
//
//   - What was used stays used, and the request's Capacity says whether it has room.
//   - A request that has room and Spend set moves the bucket to its own rate, even
//     at a cost of 0.
//   - Any other request moves it only to a faster rate.
//
// So a key that used up 1,000 a minute and then moves to 10 a minute waits 59.46 s,
// while 991 units flow back at the old rate. No mix of plans gives a key more
// in one Period than the largest Capacity plus the largest N.
type Bucket struct {
	Rate  *Rate // what it refills at; nil in an unused bucket
	Seen  int64 // when it last changed; a clock that reads earlier is taken to read Seen
	Until int64 // when it will be full, rounded up to a microsecond
	Slack int64 // how many ticks that rounding added, which is fewer than Rate.N
}

// Take decides a request.
func (b Bucket) Take(r *Rate, req Request) (Bucket, Outcome) {
	now, ticks := b.ticksAt(req.Now)
	used := r.byPeriod.divUp(ticks) + req.Cost
	if !req.Spend || req.Cost == 0 || used > r.Capacity {
		return b.takeOtherwise(r, req)
	}
	b = newBucket(r, now, ticks.add(r.ticks(req.Cost)))
	return b, Outcome{Charged: req.Cost, Used: used, ResetAfter: duration(b.Until - req.Now)}
}

// takeOtherwise is the rest of Take: a refusal, a request without Spend, a cost of
// 0, and a cost above the capacity.
func (b Bucket) takeOtherwise(r *Rate, req Request) (Bucket, Outcome) {
	now, ticks := b.ticksAt(req.Now)
	out := Outcome{Used: r.byPeriod.divUp(ticks)}
	most := r.mostUsed(req.Cost)
	spends := req.Spend && out.Used <= most

	switch {
	case spends && req.Cost > r.Capacity: // the bucket is full, and goes into debt
		b, out.Charged = b.Charge(r, req.Now, req.Cost)
		out.Used = out.Charged
	case out.Used == 0:
		return b, out
	case r.N > b.Rate.N, spends && !r.Same(b.Rate):
		// Any request moves the bucket to a faster rate, and an admitted one to any rate.
		b = newBucket(r, now, ticks)
	}
	if !spends && out.Used > most {
		out.Wait = b.waitFor(r.ticks(most), req.Now)
	}
	out.ResetAfter = duration(b.Until - req.Now)
	return b, out
}

// Charge adds units whether or not there is room, and returns how many it
// added. That is all of them, unless the debt has reached its bound. A bucket
// that is in use stays on its rate, since r may be a plan that the key has left.
func (b Bucket) Charge(r *Rate, now, units int64) (Bucket, int64) {
	now, ticks := b.ticksAt(now)
	if !ticks.isZero() {
		r = b.Rate
	}
	room := min(MaxUsed, r.UnitsIn(MaxDebt)) - r.byPeriod.divUp(ticks)
	units = min(units, max(room, 0))
	return newBucket(r, now, ticks.add(r.ticks(units))), units
}

// Mark names the bucket as its last charge left it. For a token bucket that is when it would be full, when it was
// charged, and its rate. For a leaky bucket it is the exact end of the queue, and the rate, since a longer
// queue at a faster rate can end at the same time.
func (b Bucket) Mark() Mark {
	switch {
	case b.Rate == nil:
		return Mark{}
	case b.Rate.Kind == Token:
		return Mark{b.Until, b.Seen, b.Rate.N}
	}
	return Mark{b.Until, b.Slack, b.Rate.N}
}

// Refund gives back units of the charge that left mark, and returns the mark for the rest of that charge.
// A leaky bucket's rule is that of [Bucket.Leave].
//
// A token bucket gives back no more than the marked bucket would still have in use. The other units have flowed back
// by themselves, and may have been spent again, so a second return would add them to a burst.
// At 100 units a minute, after a charge of 100 at 0 s:
//
//	a refund of 100 at  0 s  30 s  60 s
//	gives back          100    50     0
//
// A mark knows nothing of other charges' refunds, or of a faster rate that the bucket has left again.
// Either lets it be full sooner than the mark says.
func (b Bucket) Refund(r *Rate, now, units int64, mark Mark) (Bucket, Mark) {
	if r.Kind == Leaky {
		return b.Leave(now, units, mark)
	}
	full, charged, n := mark[0], mark[1], mark[2]
	if full <= charged || n <= 0 {
		return b, mark
	}
	rest := Mark{full - min(r.ticks(units).div(n), full-charged), charged, n}
	now, ticks := b.ticksAt(now)
	if !ticks.isZero() && b.Rate.N > n { // The bucket may have been on this faster rate ever since.
		full, n = charged+b.Rate.byN.divUp(mul(full-charged, n)), b.Rate.N
	}
	if full <= now {
		return b, rest
	}
	if left := mul(full-now, n); left.less(r.ticks(units)) {
		return b.without(now, left), rest
	}
	return b.without(now, r.ticks(units)), rest
}

// Refundable is the rule of [Bucket.Refund] in whole units, for a charge that left a token bucket to be full at
// until. It returns how many of the units may be given back, and when that bucket would be full without them.
func (r *Rate) Refundable(now, units, until int64) (back, sooner int64) {
	if until <= now {
		return 0, until
	}
	// Rounding up keeps a prompt refund whole.
	back = min(units, mul(until-now, r.N).add(mul(r.Period-1, 1)).div(r.Period))
	return back, until - min(r.ticks(units).div(r.N), until-now)
}

// Drain takes out units, whoever was charged them, up to a full bucket.
func (b Bucket) Drain(now, units int64) Bucket {
	if b.Rate == nil {
		return b
	}
	return b.without(now, b.Rate.ticks(units))
}

func (b Bucket) without(now int64, back uint128) Bucket {
	now, ticks := b.ticksAt(now)
	switch {
	case ticks.isZero():
		return b
	case back.less(ticks):
		return newBucket(b.Rate, now, ticks.sub(back))
	}
	return Bucket{}
}

// UsedAt returns how many units are in use at now, rounded up.
func (b Bucket) UsedAt(now int64) int64 {
	if _, ticks := b.ticksAt(now); !ticks.isZero() {
		return b.Rate.byPeriod.divUp(ticks)
	}
	return 0
}

// newBucket returns the bucket that has so many ticks in use at now.
func newBucket(r *Rate, now int64, ticks uint128) Bucket {
	refill := r.byN.divUp(ticks)
	return Bucket{Rate: r, Seen: now, Until: now + refill, Slack: refill*r.N - int64(ticks.lo)}
}

// ticksAt returns the time that counts as now, and the ticks in use then: those
// that will come back before the bucket is full.
func (b Bucket) ticksAt(now int64) (int64, uint128) {
	if b.Rate == nil || now >= b.Until {
		return now, uint128{}
	}
	now = max(now, b.Seen)
	return now, mulSub(b.Until-now, b.Rate.N, b.Slack)
}

// waitFor returns how long it is from now until no more than most ticks are in
// use. More must be in use now.
func (b Bucket) waitFor(most uint128, now int64) time.Duration {
	from, ticks := b.ticksAt(now)
	return duration(from + b.Rate.byN.divUp(ticks.sub(most)) - now)
}

func (r *Rate) ticks(units int64) uint128 { return mul(units, r.Period) }
