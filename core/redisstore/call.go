package redisstore

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
)

// call is one step on its way to the server and back. It can outlive its caller.
type call struct {
	verb   verb
	id     identity
	step   core.Step        // a copy, without the key and the member
	named  bool             // its member is not ""
	rates  []algorithm.Rate // one for each charge
	keys   []string
	packed []byte

	start       time.Time // when its caller began to wait
	amongOthers bool      // other calls of the store were under way
	lane        *lane     // which carries it
	state       atomic.Int32

	// The trip that carries the call sets these, and then closes done.
	sent      time.Time
	result    core.Result
	bannedKey bool // it started a ban of the whole key
	err       error
	done      chan struct{}
}

// The states of a call. It leaves unsent either by being written or by its caller
// giving up, whichever is first, so the caller knows whether it may have run.
const (
	unsent int32 = iota
	written
	abandoned
)

func newCall(prefix string, req *request) (*call, error) {
	v, step := req.verb, &req.step
	if n := len(step.Charges); n == 0 || n > math.MaxUint8 {
		return nil, fmt.Errorf("the step names %d counters", n)
	}
	c := &call{
		verb: v, id: req.id, named: step.Member != "", step: core.Step{Charges: slices.Clone(step.Charges), MaxDelay: step.MaxDelay},
		rates: make([]algorithm.Rate, len(step.Charges)), start: req.patience.start, done: make(chan struct{}),
	}
	if v == adjust {
		c.step.Block = min(step.Block, algorithm.MaxPeriod)
	}
	for i := range c.step.Charges {
		charge := &c.step.Charges[i]
		if v == peek || v == reset {
			charge.Cost = 0
		}
		c.rates[i] = rateOf(&charge.Rule)
		if err := c.rates[i].Check(); err != nil {
			return nil, fmt.Errorf("rule %.80q: %w", charge.Name, err)
		}
		if charge.Cost > algorithm.MaxUsed || charge.Cost < -algorithm.MaxUsed || charge.Cost < 0 && v == take {
			return nil, fmt.Errorf("rule %.80q: a cost of %d is out of range", charge.Name, charge.Cost)
		}
	}
	c.keys, c.packed = redisKeys(prefix, v, step), packStep(v, &c.step, req.now)
	return c, nil
}

// abandon gives up on the call, and reports whether it is sure never to run.
func (c *call) abandon() bool { return c.state.CompareAndSwap(unsent, abandoned) }

func (c *call) wasRefused() bool {
	r := &c.result
	return c.verb == take && (r.KeyBlock > 0 || r.MemberBlock > 0 || isRefusal(&c.step, r.Outcomes))
}

func (c *call) isAbandoned() bool { return c.state.Load() == abandoned }

func (c *call) waitingSince() time.Time { return c.start }

// argument is a call as the script's argument. The client marshals it when it has
// a connection and starts to write, which is the last moment to hold it back.
type argument struct{ call *call }

// MarshalBinary turns an abandoned call into a peek, which changes nothing.
func (a argument) MarshalBinary() ([]byte, error) {
	if c := a.call; !c.state.CompareAndSwap(unsent, written) && c.isAbandoned() {
		return asPeek(c.packed), nil
	}
	return a.call.packed, nil
}

// String is what a client's hooks show of the argument.
func (argument) String() string { return "step" }
