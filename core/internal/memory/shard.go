package memory

import (
	"sync"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// shard is a part of a Store. Its fields and methods need mu held.
type shard struct {
	mu sync.Mutex
	table
	rates  []heldRate
	logs   []algorithm.Entry // the sliding logs that have outgrown their slots
	blocks int               // how many slots hold a block; without any, a step need not search for one

	// With these a shard is 128 bytes, so that no two locks share a cache line.
	epoch    uint64 // as a slot's stamp has it
	stamped  int    // how many slots have been stamped in this epoch
	epochLen int    // how many end it
}

// heldRate is a rate under which counters were last written. A slot has no room
// for a rate, and nearly all slots share a few, so they refer to it by index.
type heldRate struct {
	algorithm.Rate
	slots int // how many refer to it; at zero its index is free
}

func (sh *shard) rateOf(c *slot) *algorithm.Rate { return &sh.rates[c.rateIndex()].Rate }

// holdRate returns the index of r, and notes that one more slot refers to it.
func (sh *shard) holdRate(r *algorithm.Rate) int {
	if r.Kind == blockKind {
		sh.blocks++
	}
	free := len(sh.rates)
	for i := range sh.rates {
		switch held := &sh.rates[i]; {
		case held.Same(r):
			held.slots++
			return i
		case held.slots == 0:
			free = min(free, i)
		}
	}
	if free == len(sh.rates) {
		sh.rates = append(sh.rates, heldRate{})
	}
	sh.rates[free] = heldRate{*r, 1}
	return free
}

func (sh *shard) releaseRate(c *slot) {
	if sh.rateOf(c).Kind == blockKind {
		sh.blocks--
	}
	sh.rates[c.rateIndex()].slots--
}

// expiresIn returns how long a counter is still in use. Once it has expired,
// that is zero or less.
func (sh *shard) expiresIn(c *slot, now instant) int64 { return c.until - now.of(sh.rateOf(c).Kind) }
