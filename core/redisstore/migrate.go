package redisstore

import (
	"time"
)

// migrationPause is the time between tries of a key whose slot is being moved.
const migrationPause = 5 * time.Millisecond

// retryMigrating carries a request whose cluster slot is being moved. Meanwhile a node
// refuses any script that names both a key that it has and one that it lacks, and most
// blocks do not exist. So each block is looked up by itself, and left out if there is none.
func (s *Store) retryMigrating(req *request, lane *lane, place *place) (*call, error) {
	for {
		c, _ := newCall(s.prefix, req) // it has been checked by the first try
		c.amongOthers = place.amongOthers
		err := s.leaveOutAbsentBlocks(req, c, lane, place)
		if err == nil {
			err = lane.carry(&req.patience, c, place.crowded)
		}
		if !isMigrating(err) || req.patience.sleep(migrationPause) != nil {
			return c, err
		}
	}
}

// leaveOutAbsentBlocks puts the first counter's name in the place of each absent block's.
// That keeps the positions in KEYS without naming a missing key, and the script finds no
// block in a counter's value. A step that may write a block keeps all its names.
func (s *Store) leaveOutAbsentBlocks(req *request, c *call, lane *lane, place *place) error {
	if c.mayWriteBlock() {
		return nil
	}
	for i := len(c.step.Charges); i < len(c.keys); i++ {
		lookup := newBlockLookup(req, c.keys[i])
		if err := lane.carry(&req.patience, lookup, place.crowded); err != nil {
			return notRun(err)
		}
		if lookup.result.KeyBlock == 0 && lookup.result.MemberBlock == 0 {
			c.keys[i] = c.keys[0]
		}
	}
	return nil
}

// newBlockLookup returns a peek at no counter and one block.
func newBlockLookup(req *request, name string) *call {
	c := &call{verb: peek, keys: []string{name}, start: req.patience.start, done: make(chan struct{})}
	c.packed = packStep(peek, &c.step, req.now)
	return c
}

func (c *call) mayWriteBlock() bool {
	for i := range c.step.Charges {
		if roleOf(c.verb, &c.step.Charges[i].Rule) > shadow {
			return true
		}
	}
	return c.step.Block > 0 || c.verb == reset
}
