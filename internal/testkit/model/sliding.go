package model

import (
	"cmp"
	"slices"
)

// sliding is a full log, which knows the sliding window's promise and nothing
// of its slots: a unit is out for a period, and for at most a sixtieth more.
type sliding struct{ log []*spending }

// spending is one charge, as a lenient store and a strict one would hold it.
type spending struct{ lenient, strict hold }

type hold struct{ units, until int64 }

// holds returns what each of the two stores has out at now, soonest back first.
func (l *sliding) holds(now int64) (lenient, strict []hold) {
	for _, e := range l.log {
		if e.lenient.units > 0 && e.lenient.until > now {
			lenient = append(lenient, e.lenient)
		}
		if e.strict.units > 0 && e.strict.until > now {
			strict = append(strict, e.strict)
		}
	}
	soonest := func(a, b hold) int { return cmp.Compare(a.until, b.until) }
	slices.SortFunc(lenient, soonest)
	slices.SortFunc(strict, soonest)
	return lenient, strict
}

func total(holds []hold) (units int64) {
	for _, h := range holds {
		units += h.units
	}
	return units
}

// downTo is the first time from now at which no more than units are out.
func downTo(holds []hold, now, units int64) int64 {
	for out := total(holds); out > units; holds = holds[1:] {
		now, out = holds[0].until, out-holds[0].units
	}
	return now
}

func (l *sliding) inUse(_ Spec, now int64) span {
	lenient, strict := l.holds(now)
	return span{total(lenient), total(strict)}
}

func (l *sliding) left(s Spec, now int64) span {
	lenient, strict := l.holds(now)
	return span{max(s.N-total(strict), 0), max(s.N-total(lenient), 0)}
}

func (l *sliding) wait(s Spec, now, units int64) span {
	lenient, strict := l.holds(now)
	return span{downTo(lenient, now, s.N-units) - now, downTo(strict, now, s.N-units) - now}
}

func (l *sliding) charge(s Spec, now, units int64) (receipt, bool) {
	lenient, strict := l.holds(now)
	if units > maxUse-total(strict) && total(strict) != total(lenient) {
		return receipt{}, false // where debt saturates depends on what was merged
	}
	units = min(units, maxUse-total(strict))
	for _, e := range l.log {
		e.lenient.expire(now)
		e.strict.expire(now)
	}
	// Time that ran backwards earns nothing: no unit is back before an older one.
	per := s.period()
	e := &spending{
		lenient: hold{units, max(now+per, downTo(lenient, now, 0))},
		strict:  hold{units, max(now+per+per/60, downTo(strict, now, 0))},
	}
	l.log = append(l.log, e)
	return receipt{units, func(now, units int64) { l.refund(e, now, units) }}, true
}

func (h *hold) expire(now int64) {
	if h.until <= now {
		h.units = 0
	}
}

func (l *sliding) refund(e *spending, now, units int64) {
	if now < e.lenient.until {
		e.strict.units = max(e.strict.units-units, 0)
	}
	own := min(units, e.lenient.units)
	e.lenient.units -= own
	// Units that were forgotten, as by Reset, cannot be told from others that
	// they would have been merged with.
	for _, other := range l.log {
		if other.lenient.until <= e.strict.until && e.lenient.until <= other.strict.until {
			other.lenient.units = max(other.lenient.units-(units-own), 0)
		}
	}
}

func (l *sliding) reset() {
	for _, e := range l.log {
		e.lenient.units, e.strict.units = 0, 0
	}
}
