package algorithm

// Window is the fixed window counter.
//
// Its promise: at most N units in one window. A window opens when a key spends
// its first unit, and ends a Period later, or at its [Calendar]'s next renewal.
// At that instant all its units come back.
//
// Its trade-off: it is the easiest to explain to a client, but nearly 2N units
// can pass in a moment, on the two sides of a window's end.
//
// At 3 units in 10 s:
//
//	time  cost  answer      used  the window
//	 2 s     1  admitted       1  opens, and will end at 12 s
//	11 s     2  admitted       3
//	11 s     1  wait 1 s       3
//	12 s     3  admitted       3  has ended; a new one opens, until 22 s
type Window struct {
	End  int64 // the first instant that is outside the window
	Used int64
}

// Take decides a request.
func (w Window) Take(r *Rate, req Request) (Window, Outcome) {
	var out Outcome
	if w.usedAt(req.Now) > r.mostUsed(req.Cost) {
		out.Wait = duration(w.End - req.Now)
	} else if req.Spend && req.Cost > 0 {
		w, out.Charged = w.Charge(r, req.Now, req.Cost)
	}
	if out.Used = w.usedAt(req.Now); out.Used > 0 {
		out.ResetAfter = duration(w.End - req.Now)
	}
	return w, out
}

// Charge adds units whether or not there is room, and returns how many it
// added. That is all of them, unless the debt has reached its bound.
func (w Window) Charge(r *Rate, now, units int64) (Window, int64) {
	if w.usedAt(now) == 0 {
		w = Window{End: r.windowEnd(now)}
	}
	units = min(units, MaxUsed-w.Used)
	w.Used += units
	return w, units
}

// ChargeUntil is Charge, but a window that it opens ends by until, unless the calendar says when it ends.
func (w Window) ChargeUntil(r *Rate, now, units, until int64) (Window, int64) {
	opens := w.usedAt(now) == 0
	if w, units = w.Charge(r, now, units); opens && r.Kind == Fixed {
		w.End = min(w.End, until)
	}
	return w, units
}

// Refund gives back units that were charged at mark. If that was in an earlier
// window, they have come back already and it does nothing.
func (w Window) Refund(now, units int64, mark Mark) Window {
	if now < w.End && mark == w.Mark() {
		w.Used = max(w.Used-units, 0)
	}
	return w
}

// Mark names the window by its end.
func (w Window) Mark() Mark { return Mark{w.End} }

func (w Window) usedAt(now int64) int64 {
	if now >= w.End {
		return 0
	}
	return w.Used
}
