package memory

import "github.com/sluice/sluice/core/internal/algorithm"

// A plan that is the fallback for another store counts each quota in a window of its own, as an
// [algorithm.Fallback] of its snapshot. That window's end follows the other store's, and so cannot
// be its mark. Its slot has a stamp for that purpose.

// MakeFallback makes p the part that one of several replicas enforces while it cannot reach
// another store. whole has the N of each rule's whole limit. Call it before p is used.
func (p *Plan) MakeFallback(whole []int64, replicas int64) {
	p.replicas = replicas
	for i := range p.rules {
		if r := &p.rules[i]; r.Kind == algorithm.Fixed || r.Kind.IsCalendar() {
			r.whole = whole[i]
		}
	}
}

func (s *step) fallback(r *Rule) algorithm.Fallback {
	return algorithm.Fallback{Snapshot: s.slotOf(new(r.snapshotRule())).window(), Whole: r.whole, Replicas: s.replicas}
}

// saveFallback returns the mark of r's own window.
func (s *step) saveFallback(r *Rule, c *slot, w algorithm.Window) algorithm.Mark {
	var mark int64
	if c != nil && c.until > s.time.of(r.Kind) {
		mark = c.detail()
	} else {
		mark = int64(s.store.stamps.Add(1) & detailMask)
	}
	s.slotFor(r, c, &r.Rate, w.End).set(w.End, w.Used, mark)
	return algorithm.Mark{mark}
}

// refundFallback needs a window that is open.
func (s *step) refundFallback(r *Rule, c *slot, units int64, mark algorithm.Mark) {
	if mark[0] != c.detail() {
		return
	}
	if c.value -= units; c.value <= 0 {
		s.drop(r)
	}
}

// followWindow is called when the other store says that its window for r ends at end. What this
// replica has admitted by itself then counts until that end, unless it belongs to the window before.
func (s *step) followWindow(r *Rule, end int64) {
	c, now, lag := s.slotOf(r), s.time.of(r.Kind), mostDelay
	if c == nil {
		return
	}
	if r.Kind.IsCalendar() {
		lag = mostSkew
	}
	// The window before has ended in the store, and is over here too, or open only because we lag behind.
	if left := c.until - now; left < lag.Microseconds() && end-now > 2*left {
		s.drop(r)
	} else {
		s.saveFallback(r, c, algorithm.Window{End: end, Used: c.value})
	}
}
