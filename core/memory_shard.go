package core

import "sync"

// shard is a part of a MemoryStore. Its fields and methods need mu held.
type shard struct {
	mu sync.Mutex
	table
	plans []plan
	logs  *logArena // nil until a sliding log outgrows its slot
	_     [48]byte  // neighbours' locks stay on different cache lines
}

// plan is a rate that counters were last written under. A slot has no room
// for it, and nearly all share a few, so they point to it by index.
type plan struct {
	rate
	slots int // at zero the entry is free
}

// holdPlan returns the index of r, for one more slot.
func (sh *shard) holdPlan(r *rate) int {
	free := len(sh.plans)
	for i := range sh.plans {
		switch p := &sh.plans[i]; {
		case p.rate == *r:
			p.slots++
			return i
		case p.slots == 0:
			free = min(free, i)
		}
	}
	if free == len(sh.plans) {
		sh.plans = append(sh.plans, plan{})
	}
	sh.plans[free] = plan{*r, 1}
	return free
}

// release frees what a slot holds outside the table.
func (sh *shard) release(s *slot) {
	p := &sh.plans[s.plan()]
	p.slots--
	if p.kind == KindSliding {
		sh.logs.free(logRef(s.detail()))
	}
}

// expiresIn is how long a counter is still in use; not positive once it expired.
func (sh *shard) expiresIn(s *slot, now instant) int64 {
	return s.until - now.of(sh.plans[s.plan()].kind)
}
