package pipe

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// resendDelay is the time between two tries of a command. What held it up, such as a full
// pool, lasts some round trips, and the default timeout leaves room for twenty tries.
const resendDelay = 5 * time.Millisecond

// Command is what a [Caller] sends. Its reply must be a string.
type Command struct {
	Args []any // all of its arguments but the last

	// Body is its last argument. If the caller gives up while the client is still getting a
	// connection, an empty one is sent instead, and the command must then change nothing.
	Body []byte

	// Hot marks a command of a hot key. Those are batched separately, so that they cannot hold up others.
	Hot bool

	// Receive is given the reply, on another goroutine, even if the caller has given up.
	// It reports whether the server is sure to have written something.
	Receive func(reply string) (wrote bool, err error)
}

// Caller sends one request's commands to one node. All its waits share one timeout. It is safe for concurrent use.
type Caller struct {
	Node *Node

	ctx       context.Context
	name      string          // the Redis key that picked the node
	startTick int64           // the ticker's count at Begin
	timeout   context.Context // ends with its last tick

	timedOut atomic.Bool // Several of its commands may be under way, but its one timeout is one failure.

	mu    sync.Mutex
	ended bool
}

// Begin returns a caller of the node that holds the named Redis key, and starts its timeout.
// On a cluster whose slots are not known yet it waits for them, and fails if they do not come.
func (p *Pipe) Begin(ctx context.Context, name string) (*Caller, error) {
	timeout, startTick := p.ticker.after(timeoutTicks), p.ticker.count.Load()
	on := func(n *Node) *Caller {
		return &Caller{Node: n, ctx: ctx, name: name, timeout: timeout, startTick: startTick}
	}
	if p.cluster != nil && !p.slotsLoaded.Load() {
		if err := on(p.slotsNode).Send(&Command{}); err != nil {
			return nil, err
		}
	}
	return on(p.node(name)), nil
}

// End must be called before the caller's context goes back to its owner, since
// frameworks reuse theirs. No batch reads its values afterwards.
func (c *Caller) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
}

// Late reports whether the caller has used half of the time that a round trip leaves over.
func (c *Caller) Late() bool {
	return 2*c.Node.pipe.ticker.since(c.startTick) > timeoutTicks-c.Node.rttTicks.Load()
}

// Await returns nil once ready is closed, or else why the caller has given up.
func (c *Caller) Await(ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-c.ctx.Done():
	case <-c.timeout.Done():
	}
	select {
	case <-ready: // On a busy process, both may have happened before this goroutine ran.
		return nil
	default:
		return c.err()
	}
}

// Backoff waits before another try. Its error is that of [Caller.Await].
func (c *Caller) Backoff() error {
	over := make(chan struct{})
	defer time.AfterFunc(resendDelay, func() { close(over) }).Stop()
	return c.Await(over)
}

// Send returns nil once cmd has received its reply. After an error, [MayHaveRun] tells
// whether the server may have carried it out. If it may have, it is never sent again.
func (c *Caller) Send(cmd *Command) error {
	for again := false; ; again = true {
		err := c.sendOnce(cmd, again)
		if !errors.Is(err, errSendAgain) {
			return err
		}
		if err := c.Backoff(); err != nil {
			return err
		}
	}
}

func (c *Caller) sendOnce(cmd *Command, again bool) error {
	if err := c.err(); err != nil {
		return err
	}
	call := &call{Command: cmd, caller: c, done: make(chan struct{})}
	generation, err := c.Node.enqueue(call, again)
	if err != nil {
		return err
	}
	if err = c.Await(call.done); err == nil {
		return call.outcome()
	}
	if !call.state.CompareAndSwap(unsent, abandoned) {
		err = inDoubt{err}
	}
	if errors.Is(err, ErrTimeout) && !c.timedOut.Swap(true) {
		c.Node.recordTimeout(generation)
	}
	return err
}

func (c *Caller) err() error {
	if err := c.ctx.Err(); err != nil || c.timeout.Err() == nil {
		return err
	}
	return c.Node.timeoutError()
}

// callerContext is a caller's context, whose values are gone after [Caller.End].
type callerContext struct {
	context.Context
	caller *Caller
}

func (c callerContext) Value(key any) any {
	c.caller.mu.Lock()
	defer c.caller.mu.Unlock()
	if c.caller.ended {
		return nil
	}
	return c.Context.Value(key)
}
