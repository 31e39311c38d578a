package redisstore

import (
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore/internal/pipe"
)

// isMigrating reports whether only some of a step's names are on the node that
// was asked, because their cluster slot is being moved.
func isMigrating(err error) bool { return pipe.Code(err) == "TRYAGAIN" }

// retryMigrating asks again while a slot is being moved. Meanwhile a node refuses any script
// that names both a key that it has and one that it lacks, and most blocks do not exist.
// So each block is looked up by itself, and left out if there is none.
func (q *question) retryMigrating(body []byte) error {
	for {
		names, err := q.namesWithoutAbsentBlocks()
		if err != nil {
			return notRun(err)
		}
		if err = q.run(names, body, q.receive); !isMigrating(err) || q.caller.Backoff() != nil {
			return err
		}
	}
}

// namesWithoutAbsentBlocks puts the first counter's name in the place of each absent block's.
// That keeps the positions in KEYS without naming a missing key, and the script finds no
// block in a counter's value. A step that may write a block keeps all its names.
func (q *question) namesWithoutAbsentBlocks() ([]string, error) {
	if q.mayWriteBlock() {
		return q.names, nil
	}
	names := slices.Clone(q.names)
	for i := len(q.Charges); i < len(names); i++ {
		var present bool
		err := q.run(names[i:i+1], packStep(peek, &core.Step{}, q.now), func(reply string) (bool, error) {
			state, err := unpackReply(reply, nil)
			present = blocksIn(&state).Wait() > 0
			return false, err
		})
		if err != nil {
			return nil, err
		}
		if !present {
			names[i] = names[0]
		}
	}
	return names, nil
}

func (q *question) mayWriteBlock() bool {
	bans := func(c core.Charge) bool { return roleOf(q.verb, &c.Rule) > shadow }
	return q.verb == block || q.verb == reset || slices.ContainsFunc(q.Charges, bans)
}
