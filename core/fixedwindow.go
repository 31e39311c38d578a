package core

// window is the fixed window: at most n units in a half-open window that opens
// with the first unit spent. It is the easiest to explain to a client, at the
// price of admitting up to 2n around a window's end. Daily and Monthly are the
// same, with ends taken from the calendar.
//
// The zero window is unused. One whose end has come must be replaced by it.
type window struct {
	end  int64
	used int64
}

func (w window) take(r *rule, a *ask, out *Outcome) window {
	if w.used+r.need(a.cost) > r.capacity {
		out.Wait = duration(w.end - a.now)
	} else if a.spend {
		w = w.charge(r, a.now, a.cost, out)
	}
	out.Remaining = max(r.capacity-w.used, 0)
	if w.used > 0 {
		out.ResetAfter = duration(w.end - a.now)
	}
	return w
}

func (w window) charge(r *rule, now, cost int64, out *Outcome) window {
	if w.used == 0 {
		w.end = r.windowEnd(now)
	}
	out.Charged, out.Mark = min(cost, maxUse-w.used), Mark{w.end}
	w.used += out.Charged
	return w
}

// refund gives units back, unless they were spent in an earlier window.
func (w window) refund(units int64, mark Mark) window {
	if mark[0] == w.end {
		w.used = max(w.used-units, 0)
	}
	return w
}
