package redisstore

import (
	"math"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
)

func takeFrom(c clients.Counter, r *algorithm.Rate, charge *core.Charge, now int64, maxDelay time.Duration, spend bool) (clients.Counter, core.Outcome) {
	var (
		o           algorithm.Outcome
		delay, next time.Duration
		mark        algorithm.Mark
	)
	switch req := (algorithm.Request{Now: now, Cost: charge.Cost, Spend: spend}); r.Kind {
	case algorithm.Token:
		c.Bucket, o = c.Bucket.Take(r, req)
		mark = c.Bucket.Mark()
	case algorithm.Leaky:
		if charge.Shadow { // it holds no request, so no delay is too long
			maxDelay = math.MaxInt64
		}
		c.Bucket, o, delay = c.Bucket.Pace(r, req, maxDelay)
		mark = c.Bucket.Mark()
	case algorithm.Sliding:
		if c.Log, o = c.Log.Take(r, req); o.Charged > 0 {
			mark, next = c.Log.Mark(r), c.Log.NextAfter(r, now)
		}
	default:
		c.Window, o = c.Window.Take(r, req)
		mark = c.Window.Mark()
	}
	return c, core.Outcome{
		Wait: o.Wait, Delay: delay, Used: o.Used,
		ResetAfter: o.ResetAfter, NextAfter: next, Charged: o.Charged, Mark: core.Mark(mark),
	}
}

func peekAt(c clients.Counter, r *algorithm.Rate, now int64) core.Outcome {
	_, out := takeFrom(c, r, &core.Charge{}, now, math.MaxInt64, false)
	return out
}

func adjustIn(c clients.Counter, r *algorithm.Rate, charge *core.Charge, now, until int64) (clients.Counter, core.Outcome) {
	units, mark, charged := charge.Cost, algorithm.Mark(charge.Mark), int64(0)
	switch {
	case units == 0, now >= until:
	case units < 0 && r.Kind.IsBucket():
		c.Bucket, mark = c.Bucket.Refund(r, now, -units, mark)
	case units < 0 && r.Kind == algorithm.Sliding:
		c.Log = c.Log.Refund(r, now, -units, mark)
	case units < 0:
		c.Window = c.Window.Refund(now, -units, mark)
	case r.Kind.IsBucket():
		c.Bucket, charged = c.Bucket.Charge(r, now, units)
		mark = c.Bucket.Mark()
	case r.Kind == algorithm.Sliding:
		c.Log, charged = c.Log.Charge(r, now, units)
		mark = c.Log.Mark(r)
	default:
		c.Window, charged = c.Window.ChargeUntil(r, now, units, until)
		mark = c.Window.Mark()
	}
	out := peekAt(c, r, now)
	out.Charged, out.Mark = charged, core.Mark(mark)
	return c, out
}
