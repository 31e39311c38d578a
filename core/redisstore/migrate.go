package redisstore

import (
	"cmp"
	"slices"
	"sync"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore/internal/pipe"
)

// isMigrating reports whether only some of a step's names are on the node that
// was asked, because their cluster slot is being moved.
func isMigrating(err error) bool { return pipe.Code(err) == "TRYAGAIN" }

// placeholderScript makes a name exist for long enough for a step to follow. Its value is
// not valid, so it counts as an unused counter or as no block.
const placeholderScript = `if ARGV[1] ~= '' then redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', 10000) end return ''`

// retryMigrating asks again while a slot is being moved. Meanwhile a node runs a script of
// several names only if it has them all, and a missing name can be made only on the new node.
func (op *operation) retryMigrating(body []byte) error {
	for {
		names, err := op.existingNames()
		if err != nil {
			return notRun(err)
		}
		if err = op.run(names, body, op.receive); !isMigrating(err) || op.caller.Backoff() != nil {
			return err
		}
	}
}

// existingNames returns names for the step that all exist. What the step may write gets a
// placeholder if it is missing. An absent block is left out instead, since most are absent, and
// a placeholder would be on the new node while the counters may still be on the old. The first
// counter's name takes its position in KEYS, and the script finds no block in a counter's value.
func (op *operation) existingNames() ([]string, error) {
	names, errs := slices.Clone(op.names), make([]error, len(op.names))
	var wg sync.WaitGroup // The client sleeps before it follows a redirection, so one by one would take too long.
	for i, name := range op.names {
		wg.Go(func() {
			if i < len(op.Charges) || op.mayWriteBlock() {
				op.addPlaceholder(name)
				return
			}
			var present bool
			if present, errs[i] = op.hasBlock(name); !present {
				names[i] = op.names[0]
			}
		})
	}
	wg.Wait()
	return names, cmp.Or(errs...)
}

// addPlaceholder ignores a failure. If the name is still missing, the step itself fails and says why.
func (op *operation) addPlaceholder(name string) {
	_ = op.caller.Send(&pipe.Command{
		Args: []any{"eval", placeholderScript, 1, name}, Body: []byte("-"), Hot: op.call.Hot,
		Receive: func(string) (bool, error) { return false, nil },
	})
}

func (op *operation) hasBlock(name string) (bool, error) {
	var present bool
	err := op.run([]string{name}, packStep(peek, &core.Step{}, op.now), func(reply string) (bool, error) {
		state, err := unpackReply(reply, nil)
		present = blocksIn(&state).Wait() > 0
		return false, err
	})
	return err == nil && present, err // After an error, a late reply may still set present.
}

func (op *operation) mayWriteBlock() bool {
	bans := func(c core.Charge) bool { return roleOf(op.verb, &c.Rule) > shadow }
	return op.verb == block || op.verb == reset || slices.ContainsFunc(op.Charges, bans)
}
