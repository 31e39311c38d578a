package pipe

import (
	"context"
	"errors"
	"sync"
	"time"
)

// resendPause is the time between two tries of a command. What held it up, such as a full
// pool, lasts some round trips, and the default timeout leaves room for twenty tries.
const resendPause = 5 * time.Millisecond

// Command is what a [Caller] sends. Its reply must be a string.
type Command struct {
	Args []any // all of its words but the last

	// Body is its last word. If the caller gives up while the client is still getting a
	// connection, an empty one is sent instead, and the command must then change nothing.
	Body []byte

	// Crowded makes it travel apart from other commands, which it then cannot hold up.
	Crowded bool

	// Receive is given the reply, on another goroutine, even if the caller has given up.
	// It reports whether the server is sure to have written something.
	Receive func(reply string) (wrote bool, err error)
}

// Caller is one goroutine's dealings with one server. All its waits share one timeout.
type Caller struct {
	Lane *Lane

	ctx     context.Context
	name    string          // which picked the server
	began   int64           // the count of beats
	timeout context.Context // ends with its last beat

	mu    sync.Mutex
	ended bool
}

// Begin starts the timeout of a caller of the server that holds a name.
func (p *Pipe) Begin(ctx context.Context, name string) *Caller {
	return &Caller{Lane: p.lane(name), ctx: ctx, name: name, timeout: p.beats.after(patience), began: p.beats.count.Load()}
}

// End must be called before the caller's context goes back to its owner, since
// frameworks reuse theirs. No trip reads its values afterwards.
func (c *Caller) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
}

// Late reports whether the caller has used half of the time that a round trip leaves over.
func (c *Caller) Late() bool {
	return 2*c.Lane.pipe.beats.since(c.began) > patience-c.Lane.tripBeats.Load()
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

// Pause waits before another try. Its error is that of [Caller.Await].
func (c *Caller) Pause() error {
	over := make(chan struct{})
	defer time.AfterFunc(resendPause, func() { close(over) }).Stop()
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
		if err := c.Pause(); err != nil {
			return err
		}
	}
}

func (c *Caller) sendOnce(cmd *Command, again bool) error {
	if err := c.err(); err != nil {
		return err
	}
	call := &call{Command: cmd, caller: c, done: make(chan struct{})}
	round, err := c.Lane.enqueue(call, again)
	if err != nil {
		return err
	}
	if err = c.Await(call.done); err == nil {
		return call.outcome()
	}
	if !call.state.CompareAndSwap(unsent, abandoned) {
		err = inDoubt{err}
	}
	if errors.Is(err, ErrTimeout) {
		c.Lane.noteTimeout(round)
	}
	return err
}

func (c *Caller) err() error {
	if err := c.ctx.Err(); err != nil || c.timeout.Err() == nil {
		return err
	}
	return c.Lane.timeoutError()
}

// lent is a caller's context, whose values are gone after [Caller.End].
type lent struct {
	context.Context
	by *Caller
}

func (l lent) Value(key any) any {
	l.by.mu.Lock()
	defer l.by.mu.Unlock()
	if l.by.ended {
		return nil
	}
	return l.Context.Value(key)
}
