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
// So each block is read by itself, and left out if there is none.
func (op *operation) retryMigrating(body []byte) error {
	for {
		names, err := op.namesWithoutAbsentBlocks()
		if err != nil {
			return notRun(err)
		}
		if err = op.run(names, body, op.receive); !isMigrating(err) || op.caller.Backoff() != nil {
			return err
		}
	}
}

// namesWithoutAbsentBlocks puts the first counter's name in the place of each absent block's.
// That keeps the positions in KEYS without naming a missing key, and the script finds no
// block in a counter's value. A step that may write a block keeps all its names.
func (op *operation) namesWithoutAbsentBlocks() ([]string, error) {
	if op.mayWriteBlock() {
		return op.names, nil
	}
	names := slices.Clone(op.names)
	for i := len(op.Charges); i < len(names); i++ {
		var present bool
		err := op.run(names[i:i+1], packStep(peek, &core.Step{}, op.now), func(reply string) (bool, error) {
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

func (op *operation) mayWriteBlock() bool {
	bans := func(c core.Charge) bool { return roleOf(op.verb, &c.Rule) > shadow }
	return op.verb == block || op.verb == reset || slices.ContainsFunc(op.Charges, bans)
}
