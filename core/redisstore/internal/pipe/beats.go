package pipe

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is the timeout, in beats. A caller that begins between two beats loses a part
	// of the first, so fewer would be too coarse.
	patience = 10

	// A beat takes this many turns in the run queue. A busy process is when connections are
	// opened, and one with TLS needs over ten replies, each of which waits for a turn.
	turns = 2
)

// beats counts the time that a server has had to answer.
//
// The clock cannot tell that. On a busy process a reply may wait in Go's run queue for
// longer than the timeout, and a healthy server would be taken for dead. So a beat is a
// sleep and then some turns at the back of that same queue. On an idle process, ten beats
// are the timeout. On a busy one each lasts at least as long as a reply must wait to be
// read, and a pause of the whole process is one beat however long it is.
//
// With a timeout of 100 ms:
//
//	this process                   a beat   a caller gives up after
//	is idle                         10 ms   100 ms
//	has 100 ms of work queued      210 ms   2.1 s
//	is stopped once, for 5 s        10 ms   5.1 s
type beats struct {
	length time.Duration
	count  atomic.Int64

	mu     sync.Mutex
	coming []beat    // those that were asked for, soonest first; without any, no timer runs
	due    time.Time // when the sleep of the first should end
}

type beat struct {
	ctx context.Context
	end context.CancelFunc
}

// after returns a context that ends n beats from now.
func (b *beats) after(n int) context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.coming) == 0 {
		b.sleepFrom(time.Now())
	}
	for len(b.coming) < n {
		ctx, end := context.WithCancel(context.Background())
		b.coming = append(b.coming, beat{ctx, end})
	}
	return b.coming[n-1].ctx
}

func (b *beats) tick() {
	for range turns {
		runtime.Gosched()
	}
	b.mu.Lock()
	over := b.coming[0]
	b.coming = b.coming[1:]
	if len(b.coming) > 0 {
		// A timer is up to a millisecond late by itself, and ten of them must not add that up.
		b.sleepFrom(time.Now().Add(-min(time.Since(b.due), time.Millisecond)))
	}
	b.count.Add(1)
	b.mu.Unlock()
	over.end()
}

func (b *beats) sleepFrom(start time.Time) {
	b.due = start.Add(b.length)
	time.AfterFunc(time.Until(b.due), b.tick)
}

// since returns how many beats have passed since the count was so high.
func (b *beats) since(count int64) int64 { return b.count.Load() - count }
