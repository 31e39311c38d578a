package redisstore

import (
	"math"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// counter is a copy of one counter in Redis. Its rule's kind says which of the
// fields is in use.
type counter struct {
	window algorithm.Window
	log    algorithm.Log
	bucket algorithm.Bucket
}

func rateOf(r *core.Rule) algorithm.Rate {
	return algorithm.NewRate(algorithm.Kind(r.Kind), r.N, r.Capacity, r.Period, r.Location)
}

func (c counter) take(r *algorithm.Rate, charge *core.Charge, now int64, maxDelay time.Duration, spend bool) (counter, core.Outcome) {
	var (
		o           algorithm.Outcome
		delay, next time.Duration
		mark        algorithm.Mark
	)
	switch req := (algorithm.Request{Now: now, Cost: charge.Cost, Spend: spend}); r.Kind {
	case algorithm.Token:
		c.bucket, o = c.bucket.Take(r, req)
	case algorithm.Leaky:
		if charge.Shadow { // it holds no request, so no delay is too long
			maxDelay = math.MaxInt64
		}
		c.bucket, o, delay = c.bucket.Pace(r, req, maxDelay)
		mark = c.bucket.Mark()
	case algorithm.Sliding:
		if c.log, o = c.log.Take(r, req); o.Charged > 0 {
			mark, next = c.log.Mark(r), c.log.NextAfter(r, now)
		}
	default:
		c.window, o = c.window.Take(r, req)
		mark = c.window.Mark()
	}
	return c, core.Outcome{
		Wait: o.Wait, Delay: delay, Remaining: max(r.Capacity-o.Used, 0), Used: o.Used,
		ResetAfter: o.ResetAfter, NextAfter: next, Charged: o.Charged, Mark: core.Mark(mark),
	}
}

func (c counter) adjust(r *algorithm.Rate, charge *core.Charge, now int64) (counter, core.Outcome) {
	units, mark, charged := charge.Cost, algorithm.Mark(charge.Mark), int64(0)
	switch {
	case units < 0 && r.Kind == algorithm.Leaky:
		c.bucket, mark = c.bucket.Leave(now, -units, mark)
	case units <= 0: // a refund makes a flood's memory stale, so no other copy needs it
	case r.Kind.IsBucket():
		c.bucket, charged = c.bucket.Charge(r, now, units)
		mark = c.bucket.Mark()
	case r.Kind == algorithm.Sliding:
		c.log, charged = c.log.Charge(r, now, units)
		mark = c.log.Mark(r)
	default:
		c.window, charged = c.window.Charge(r, now, units)
		mark = c.window.Mark()
	}
	return c, core.Outcome{Charged: charged, Mark: core.Mark(mark)}
}

// isBehind reports whether other has had more spent on it. Both are copies of
// one counter, so only one term of each sum is not zero.
func (c *counter) isBehind(other *counter) bool {
	if a, b := c.until(), other.until(); a != b {
		return a < b
	}
	return c.window.Used+c.log.Used-c.bucket.Slack < other.window.Used+other.log.Used-other.bucket.Slack
}

// until returns when all of the counter's units are back.
func (c *counter) until() int64 {
	if c.log.Used > 0 {
		return c.log.Until()
	}
	return max(c.window.End, c.bucket.Until)
}
