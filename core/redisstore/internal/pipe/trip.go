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

	// The trip sets these, and then closes done.
	trip  *trip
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

// body is a call's last word. The client marshals it when it has a connection and starts
// to write, which is the last moment to hold the command back.
type body struct{ call *call }

func (b body) MarshalBinary() ([]byte, error) {
	c := b.call
	if c.trip.written.Load() == nil {
		c.trip.written.Store(new(time.Now()))
	}
	if !c.state.CompareAndSwap(unsent, written) && c.Gone() {
		return nil, nil
	}
	return c.Body, nil
}

// String is what the client's hooks show.
func (body) String() string { return "step" }

// once is a command that the client may not retry, since it may have run already.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// trip is one round trip, with a pipeline of calls.
type trip struct {
	lane  *Lane
	track *track
	calls []*call

	round    int64 // of the server's health, when it left
	began    int64 // the count of beats then
	departed time.Time
	written  atomic.Pointer[time.Time] // when it had a connection
}

// run has no deadline but the client's own. A trip that outlasts the timeout is overdue. It
// counts as a failure and leaves its track to others, but its replies are still received.
func (t *trip) run() {
	l := t.lane
	if len(t.calls) == 0 {
		l.release(&t.track.trips)
		return
	}
	name := t.name()
	stopHalfway := context.AfterFunc(l.pipe.beats.after(patience/2), func() {
		if t.written.Load() == nil {
			l.findDelay(name, t.round)
		}
	})
	defer stopHalfway()
	stopOverdue := context.AfterFunc(l.pipe.beats.after(patience), func() {
		l.noteOverdue(t)
		l.release(&t.track.trips)
	})

	l.pipe.mapCluster(name)
	l.dropBadConnections(name)
	t.exchange()
	punctual := stopOverdue()
	l.noteTrip(t, punctual)
	for _, c := range t.calls {
		close(c.done)
	}
	if punctual {
		l.release(&t.track.trips)
	}
}

// name returns a name on the trip's server.
func (t *trip) name() string { return t.calls[0].caller.name }

// wasPaused reports whether the beats account for less than half the time since the trip left.
func (t *trip) wasPaused() bool {
	beats := &t.lane.pipe.beats
	return time.Since(t.departed)/2 > time.Duration(beats.since(t.began)+1)*max(beats.length, time.Millisecond)
}

// exchange gives each call its reply or its error.
func (t *trip) exchange() {
	ctx := context.Background()
	if only := t.calls[0].caller; len(t.calls) == 1 { // One caller's values, such as its span, would be wrong for a shared trip.
		ctx = context.WithoutCancel(lent{only.ctx, only})
	}
	pipeline, cmds := t.lane.pipe.client.Pipeline(), make([]*redis.Cmd, len(t.calls))
	for i, c := range t.calls {
		// The words are copied, since a hook may change them and the command may be sent again.
		cmds[i] = redis.NewCmd(ctx, slices.Concat(c.Args, []any{body{c}})...)
		_ = pipeline.Process(ctx, once{cmds[i]}) // This only queues it.
	}
	_, failure := pipeline.Exec(ctx)

	for i, c := range t.calls {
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
