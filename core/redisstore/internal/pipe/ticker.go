package pipe

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// timeoutTicks is the timeout, in ticks. A caller that begins between two ticks loses a part of
	// the first, so fewer would be too coarse.
	timeoutTicks = 10

	// Each tick yields to the scheduler this many times. Connections are opened just when the
	// process is busy, and one with TLS needs over ten replies, each of which waits in the run
	// queue.
	yields = 2
)

// ticker counts the time that a server has had to answer.
//
// The wall clock cannot tell that. On a busy process a reply may wait in Go's run queue for
// longer than the timeout, and a healthy server would be taken for dead. So a tick sleeps and
// then yields, which puts it at the back of that same queue. On an idle process, ten ticks are
// the timeout. On a busy one each lasts at least as long as a reply must wait to be read, and a
// pause of the whole process is one tick however long it is.
//
// With a timeout of 100 ms:
//
//	this process                   a tick   a caller gives up after
//	is idle                         10 ms   100 ms
//	has 100 ms of work queued      210 ms   2.1 s
//	is stopped once, for 5 s        10 ms   5.1 s
type ticker struct {
	period time.Duration
	count  atomic.Int64

	mu      sync.Mutex
	pending []tick    // the ticks that callers wait for, soonest first; without any, no timer runs
	due     time.Time // when the sleep of the first should end
}

type tick struct {
	ctx context.Context
	end context.CancelFunc
}

// after returns a context that ends n ticks from now.
func (t *ticker) after(n int) context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending) == 0 {
		t.sleepFrom(time.Now())
	}
	for len(t.pending) < n {
		ctx, end := context.WithCancel(context.Background())
		t.pending = append(t.pending, tick{ctx, end})
	}
	return t.pending[n-1].ctx
}

func (t *ticker) advance() {
	for range yields {
		runtime.Gosched()
	}
	t.mu.Lock()
	elapsed := t.pending[0]
	t.pending = t.pending[1:]
	if len(t.pending) > 0 {
		// A timer is up to a millisecond late by itself, and ten of them must not add that up.
		t.sleepFrom(time.Now().Add(-min(time.Since(t.due), time.Millisecond)))
	}
	t.count.Add(1)
	t.mu.Unlock()
	elapsed.end()
}

func (t *ticker) sleepFrom(start time.Time) {
	t.due = start.Add(t.period)
	time.AfterFunc(time.Until(t.due), t.advance)
}

// since returns how many ticks have passed since the ticker was at the given count.
func (t *ticker) since(count int64) int64 { return t.count.Load() - count }
