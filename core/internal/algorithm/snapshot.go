package algorithm

import "time"

// Snapshot is what a store last said of a counter, carried forward in time.
//
// Its promise: it counts each unit that the store reported for as long as the store would.
//
// Its trade-off: it knows nothing of what was spent since. And of a sliding window, a store
// tells only when there will be room and when all is back, so the units in between come back late.
//
// At 100 units a minute, after an answer at 0 s that all 100 are used for 60 s more:
//
//	kind                              used at 0 s  at 30 s  at 60 s
//	fixed window                              100      100        0
//	token bucket                              100       50        0
//	sliding window, with room in 10 s         100       99        0
type Snapshot struct {
	Next Window // only of a sliding window that had no room: the units whose return makes room
	Rest Window // all other units. They are back at its End, and in a bucket flow back until then.
}

// NewSnapshot reads a counter's answer to a request that had the given cost.
// Its Wait must be the counter's own, and no block's.
func NewSnapshot(r *Rate, now, cost int64, o Outcome) Snapshot {
	s := Snapshot{Rest: Window{End: now + micros(o.ResetAfter), Used: o.Used}}
	if most := r.mostUsed(cost); r.Kind == Sliding && o.Wait > 0 && o.Used > most {
		s.Next, s.Rest.Used = Window{End: now + micros(o.Wait), Used: o.Used - most}, most
	}
	return s
}

// UsedAt returns how many units are still in use.
func (s Snapshot) UsedAt(r *Rate, now int64) int64 {
	used := s.Next.usedAt(now) + s.Rest.usedAt(now)
	if used == 0 || !r.Kind.IsBucket() {
		return used
	}
	if ticks := mul(s.Rest.End-now, r.N); ticks.less(r.ticks(used)) {
		return r.byPeriod.divUp(ticks)
	}
	return used
}

// Promise returns how long the store is sure to have no room for cost.
func (s Snapshot) Promise(r *Rate, now, cost int64) time.Duration {
	most := r.mostUsed(cost)
	switch {
	case r.Kind != Sliding:
		return s.until(r, now, most)
	case s.Next.usedAt(now) > 0 && s.Rest.Used >= most:
		return duration(s.Next.End - now)
	}
	return 0
}

// Refund takes out units that the store has yet to be given back.
func (s Snapshot) Refund(r *Rate, units int64) Snapshot {
	if r.Kind.IsBucket() {
		s.Rest.End -= min(r.ticks(units).div(r.N), micros(MaxDebt))
	}
	// Nobody knows any more when a sliding window has room, so all its units count until the last is back.
	return Snapshot{Rest: Window{End: max(s.Rest.End, s.Next.End), Used: max(s.Next.Used+s.Rest.Used-units, 0)}}
}

// until returns how long it is until no more than most units are in use.
func (s Snapshot) until(r *Rate, now, most int64) time.Duration {
	switch {
	case s.UsedAt(r, now) <= most:
		return 0
	case r.Kind.IsBucket():
		return duration(s.Rest.End - r.ticks(most).div(r.N) - now)
	case s.Rest.usedAt(now) <= most:
		return duration(s.Next.End - now)
	}
	return duration(s.Rest.End - now)
}
