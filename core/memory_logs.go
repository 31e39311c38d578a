package core

import (
	"math/bits"
	"slices"
)

// logArena holds a shard's sliding logs of more than one entry in one slice
// without pointers. A log lies in a block of 4 to 64 entries, which always has
// room for one more.
type logArena struct {
	entries []logEntry
	unused  int      // entries in free blocks
	freed   [5]int64 // by size class: 1 + where a free block starts, or 0
}

// logRef is where a log starts, above its length. Zero stands for a log of one
// entry, which lies in its slot.
type logRef int64

const (
	logLenBits  = 6
	minLogBlock = 4
)

func (ref logRef) start() int { return int(ref >> logLenBits) }

func (ref logRef) len() int { return int(ref & (1<<logLenBits - 1)) }

// blockFor returns the size class and the size of the block for n >= 2 entries.
func blockFor(n int) (class, size int) {
	class = bits.Len(uint(n)) - 2
	return class, minLogBlock << class
}

// get returns a log's entries, to be changed in place and then passed to put.
func (a *logArena) get(ref logRef) []logEntry {
	_, size := blockFor(ref.len())
	return a.entries[ref.start() : ref.start()+ref.len() : ref.start()+size]
}

// put stores the two or more entries that the log at old has become.
func (a *logArena) put(old logRef, entries []logEntry) logRef {
	class, size := blockFor(len(entries))
	start := old.start()
	if old == 0 || bits.Len(uint(old.len())) != bits.Len(uint(len(entries))) {
		start = a.alloc(class, size)
		copy(a.entries[start:], entries)
		a.free(old)
	}
	return logRef(start)<<logLenBits | logRef(len(entries))
}

func (a *logArena) alloc(class, size int) int {
	if a.freed[class] == 0 {
		start := len(a.entries)
		a.entries = slices.Grow(a.entries, size)[:start+size]
		return start
	}
	start := int(a.freed[class] - 1)
	a.freed[class] = a.entries[start].until
	a.unused -= size
	return start
}

// free links a block into its free list, through its first entry.
func (a *logArena) free(ref logRef) {
	if ref == 0 {
		return
	}
	class, size := blockFor(ref.len())
	a.entries[ref.start()].until = a.freed[class]
	a.freed[class] = int64(ref.start()) + 1
	a.unused += size
}

// compactLogs gives the arena's memory back once half of it is free.
func (sh *shard) compactLogs() {
	old := sh.logs
	if old == nil || old.unused < len(old.entries)/2 {
		return
	}
	sh.logs = nil
	if old.unused == len(old.entries) {
		return
	}
	sh.logs = &logArena{entries: make([]logEntry, 0, len(old.entries)-old.unused)}
	for i := range sh.slots {
		s := &sh.slots[i]
		if s.hash != 0 && s.detail() != 0 && sh.plans[s.plan()].kind == KindSliding {
			s.setExtra(s.plan(), int64(sh.logs.put(0, old.get(logRef(s.detail())))))
		}
	}
}
