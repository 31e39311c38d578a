package memory

import (
	"iter"
	"slices"

	"github.com/sluice/sluice/core/internal/algorithm"
)

// A shard's sliding logs lie end to end in one slice, shard.logs, which has no
// pointers for the garbage collector to follow. Each log has a block there with
// room for at least one more entry, so that a request can change it in place.
//
// A log that outgrows its block gets a new one at the end, and nothing notes that
// the old one is free. When the slice is full, the logs that slots still refer to
// are copied to a new one, which leaves all the waste behind.

// logRef says where a log is. From its high bits to its low ones, it holds where
// the block starts, the block's size, and the log's length. It is never 0.
type logRef int64

const (
	lengthBits = 6 // enough for maxBlock
	lengthMask = 1<<lengthBits - 1
	maxBlock   = algorithm.MaxEntries + 1
)

func newLogRef(start, size, length int) logRef {
	return logRef(start)<<(2*lengthBits) | logRef(size)<<lengthBits | logRef(length)
}

func (ref logRef) start() int  { return int(ref >> (2 * lengthBits)) }
func (ref logRef) size() int   { return int(ref >> lengthBits & lengthMask) }
func (ref logRef) length() int { return int(ref & lengthMask) }

// in returns the log's entries, to be changed in place and then passed to putLog.
func (ref logRef) in(logs []algorithm.Entry) []algorithm.Entry {
	return logs[ref.start() : ref.start()+ref.length() : ref.start()+ref.size()]
}

// blockFor returns the size of a new block, which lets a log grow by half.
func blockFor(length int) int { return min(length+length/2+1, maxBlock) }

// keptSize is the size of a log's block once it is copied: a log that has shrunk
// gives up what it no longer needs.
func (ref logRef) keptSize() int { return min(ref.size(), blockFor(ref.length())) }

// putLog stores the entries that the log at old has become. For a log that lay
// in its slot, old is 0.
func (sh *shard) putLog(old logRef, entries []algorithm.Entry) logRef {
	if len(entries) < old.size() {
		return newLogRef(old.start(), old.size(), len(entries))
	}
	size := blockFor(len(entries))
	if len(sh.logs)+size > cap(sh.logs) {
		sh.copyLogs(sh.roomFor(sh.logSpace() + size))
	}
	return sh.appendLog(entries, size)
}

// appendLog needs room for a block of that size in sh.logs.
func (sh *shard) appendLog(entries []algorithm.Entry, size int) logRef {
	start := len(sh.logs)
	sh.logs = sh.logs[:start+size]
	copy(sh.logs[start:], entries)
	return newLogRef(start, size, len(entries))
}

// roomFor adds spare room to the space that logs need. The spare grows with the
// logs to copy and the slots to search, so that copying stays rare beside both.
func (sh *shard) roomFor(space int) int { return space + space/5 + sh.len/16 }

// shrinkLogs gives memory back if the logs need much less than they have.
func (sh *shard) shrinkLogs() {
	if sh.logs == nil {
		return
	}
	switch space := sh.logSpace(); {
	case space == 0:
		sh.logs = nil
	case sh.roomFor(space) < cap(sh.logs)*3/4:
		sh.copyLogs(sh.roomFor(space))
	}
}

// copyLogs moves the logs to a new slice with room for so many entries.
func (sh *shard) copyLogs(room int) {
	old := sh.logs
	sh.logs = slices.Grow([]algorithm.Entry(nil), room)
	for c, ref := range sh.logRefs() {
		c.setDetail(int64(sh.appendLog(ref.in(old), ref.keptSize())))
	}
}

// logSpace returns how many entries the logs' blocks would take once copied.
func (sh *shard) logSpace() (space int) {
	for _, ref := range sh.logRefs() {
		space += ref.keptSize()
	}
	return space
}

// logRefs yields each slot that has a log in sh.logs.
func (sh *shard) logRefs() iter.Seq2[*slot, logRef] {
	return func(yield func(*slot, logRef) bool) {
		for i := range sh.slots {
			c := &sh.slots[i]
			if c.detail() != 0 && sh.rateOf(c).Kind == algorithm.Sliding && !yield(c, logRef(c.detail())) {
				return
			}
		}
	}
}
