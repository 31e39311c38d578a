package pipe

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// call is one try of a command. It can outlive its caller.
type call struct {
	*Command
	caller *Caller
	state  atomic.Int32

	// The batch sets these, and then closes done.
	batch *batch
	err   error
	wrote bool
	done  chan struct{}
}

// A call stops being unsent either by being written or by its caller giving up,
// whichever is first. So the caller knows whether it may have run.
const (
	unsent int32 = iota
	written
	abandoned
)

func (c *call) Late() bool { return c.caller.Late() }

func (c *call) Gone() bool { return c.state.Load() == abandoned }

// body is a call's last argument. The client marshals it when it has a connection and starts
// to write, which is the last moment to hold the command back.
type body struct{ call *call }

func (arg body) MarshalBinary() ([]byte, error) {
	c := arg.call
	if c.batch.written.Load() == nil {
		c.batch.written.Store(new(time.Now()))
	}
	if !c.state.CompareAndSwap(unsent, written) && c.Gone() {
		return nil, nil
	}
	return c.Body, nil
}

// String is what the client's hooks show.
func (body) String() string { return "step" }

// noRetry is a command that the client may not retry, since it may have run already.
type noRetry struct{ *redis.Cmd }

func (noRetry) NoRetry() bool { return true }

// batch is the calls that go to the server in one pipeline, and so in one round trip.
type batch struct {
	node  *Node
	queue *sendQueue
	calls []*call

	generation int64 // the breaker's, when it started
	startTick  int64 // the ticker's count then
	startedAt  time.Time
	written    atomic.Pointer[time.Time] // when it had a connection
}

// run has no deadline but the client's own. A batch that outlasts the timeout is overdue. It
// counts as a failure and lets its queue start another, but its replies are still received.
func (b *batch) run() {
	n := b.node
	if len(b.calls) == 0 {
		n.release(&b.queue.batches)
		return
	}
	name := b.name()
	stopHalfway := context.AfterFunc(n.pipe.ticker.after(timeoutTicks/2), func() {
		if b.written.Load() == nil {
			n.diagnoseDial(name, b.generation)
		}
	})
	defer stopHalfway()
	stopOverdue := context.AfterFunc(n.pipe.ticker.after(timeoutTicks), func() {
		n.recordOverdue(b)
		n.release(&b.queue.batches)
	})

	if n == n.pipe.slotsNode {
		err := n.pipe.loadSlots(name)
		for _, c := range b.calls {
			c.err = err
		}
	} else {
		n.dropBadConnections(name)
		b.exchange()
	}
	onTime := stopOverdue()
	n.recordBatch(b, onTime)
	for _, c := range b.calls {
		close(c.done)
	}
	if onTime {
		n.release(&b.queue.batches)
	}
}

// name returns the name of a Redis key on the batch's server.
func (b *batch) name() string { return b.calls[0].caller.name }

// wasPaused reports whether the ticks account for less than half the time since the batch started.
func (b *batch) wasPaused() bool {
	ticker := &b.node.pipe.ticker
	return time.Since(b.startedAt)/2 > time.Duration(ticker.since(b.startTick)+1)*max(ticker.period, time.Millisecond)
}

// exchange gives each call its reply or its error.
func (b *batch) exchange() {
	ctx := context.Background()
	if only := b.calls[0].caller; len(b.calls) == 1 { // One caller's values, such as its span, would be wrong for a shared batch.
		ctx = context.WithoutCancel(callerContext{only.ctx, only})
	}
	pipeline, cmds := b.node.pipe.client.Pipeline(), make([]*redis.Cmd, len(b.calls))
	for i, c := range b.calls {
		// The arguments are copied, since a hook may change them and the command may be sent again.
		cmds[i] = redis.NewCmd(ctx, slices.Concat(c.Args, []any{body{c}})...)
		_ = pipeline.Process(ctx, noRetry{cmds[i]}) // This only queues it.
	}
	_, failure := pipeline.Exec(ctx)

	for i, c := range b.calls {
		reply, err := cmds[i].Text()
		switch {
		case failure != nil && cmds[i].Err() == nil && cmds[i].Val() == nil: // A hook or the handshake failed.
			c.err = failure
		case err != nil:
			c.err = err
		case !c.Gone():
			c.wrote, c.err = c.Receive(reply)
		}
	}
}
