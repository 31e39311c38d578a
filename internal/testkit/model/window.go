package model

import (
	"time"

	"github.com/sluice/sluice/core"
)

// window is a fixed or calendar window.
type window struct{ end, used int64 }

func (w *window) usedAt(now int64) int64 {
	if now >= w.end {
		return 0
	}
	return w.used
}

func (w *window) inUse(_ Spec, now int64) span { return exactly(w.usedAt(now)) }

func (w *window) left(s Spec, now int64) span { return exactly(max(s.N-w.usedAt(now), 0)) }

func (w *window) wait(s Spec, now, units int64) span {
	if w.usedAt(now)+units <= s.N {
		return exactly(0)
	}
	return exactly(w.end - now)
}

func (w *window) charge(s Spec, now, units int64) (receipt, bool) {
	if w.usedAt(now) == 0 {
		*w = window{end: now + s.period()}
		if s.calendar() {
			w.end = CalendarEnd(core.Rule{Kind: s.Kind, Location: s.Zone, From: s.From}, time.UnixMicro(now)).UnixMicro()
		}
	}
	units = min(units, maxUse-w.used)
	w.used += units
	end := w.end
	return receipt{units, func(now, units int64) {
		if w.end == end && now < end {
			w.used = max(w.used-units, 0)
		}
	}}, true
}

func (w *window) reset() { *w = window{} }
