package memory

import "github.com/sluice/sluice/core/internal/algorithm"

// The functions here move a counter between its slot and the type that its
// algorithm works on. A nil slot is an unused counter.
//
//	        slot.until            slot.value  slot.detail()
//	Window  End                   Used        0
//	Bucket  Until                 Seen        Slack
//	Log     its last entry's end  Used        a logRef, or 0 for a log of one entry

func (c *slot) window() algorithm.Window {
	if c == nil {
		return algorithm.Window{}
	}
	return algorithm.Window{End: c.until, Used: c.value}
}

func (s *step) saveWindow(r *Rule, c *slot, w algorithm.Window) {
	if w.Used == 0 {
		s.drop(r)
		return
	}
	s.slotFor(r, c, &r.Rate, w.End).set(w.End, w.Used, 0)
}

func (sh *shard) bucket(c *slot) algorithm.Bucket {
	if c == nil {
		return algorithm.Bucket{}
	}
	return algorithm.Bucket{Rate: sh.rateOf(c), Seen: c.value, Until: c.until, Slack: c.detail()}
}

func (c *slot) setBucket(b algorithm.Bucket) { c.set(b.Until, b.Seen, b.Slack) }

func (s *step) saveBucket(r *Rule, c *slot, b algorithm.Bucket) {
	if b.Rate == nil {
		s.drop(r)
		return
	}
	s.slotFor(r, c, b.Rate, b.Until).setBucket(b)
}

// inlineLog holds the one entry of a log that lies in its slot, and has room
// for a second. It is on the caller's stack.
type inlineLog [2]algorithm.Entry

func (sh *shard) log(c *slot, inline *inlineLog) algorithm.Log {
	switch {
	case c == nil:
		return algorithm.Log{Entries: inline[:0]}
	case c.detail() == 0:
		inline[0] = algorithm.Entry{Until: c.until, Units: c.value}
		return algorithm.Log{Entries: inline[:1], Used: c.value}
	}
	return algorithm.Log{Entries: logRef(c.detail()).in(sh.logs), Used: c.value}
}

// saveLog returns the mark of the log's newest entry.
func (s *step) saveLog(r *Rule, c *slot, l algorithm.Log) algorithm.Mark {
	if l.Used == 0 {
		s.drop(r)
		return algorithm.Mark{}
	}
	var ref logRef
	if len(l.Entries) > 1 { // so the log had an entry before, and c is not nil
		ref = s.locationFor(r.PerMember).shard.putLog(logRef(c.detail()), l.Entries)
	}
	s.slotFor(r, c, &r.Rate, l.Until()).set(l.Until(), l.Used, int64(ref))
	return l.Mark(&r.Rate)
}

// slotFor returns the slot in which to save r's counter, which was found in c. It
// makes one if there is none, points it to rate, and tells the sweeper if the
// counter will expire sooner than it would have.
func (s *step) slotFor(r *Rule, c *slot, rate *algorithm.Rate, until int64) *slot {
	sh, hash := s.locate(r)
	switch {
	case c == nil:
		s.makeRoom(sh, hash)
		c = sh.insert(hash)
		sh.stamp(c)
		if r.InFlight {
			c.extra |= running
		}
	case until >= c.until && sh.rateOf(c).Same(rate):
		return c
	default:
		sh.releaseRate(c)
	}
	c.setRateIndex(sh.holdRate(rate))
	s.store.sweepBy(s.time.steady + until - s.time.of(r.Kind))
	return c
}

// drop forgets r's counter.
func (s *step) drop(r *Rule) {
	sh, hash := s.locate(r)
	i, found := sh.find(hash)
	if !found {
		return
	}
	sh.releaseRate(&sh.slots[i])
	sh.remove(i)
	s.store.keys.Add(-1)
	s.store.sweepBy(s.time.steady) // the table may be able to shrink
}
