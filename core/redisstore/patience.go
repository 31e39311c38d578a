package redisstore

import (
	"context"
	"time"
)

// jitter is how late a timer can be on a busy machine, without a pause of the process.
const jitter = 5 * time.Millisecond

// patience is how long one caller waits, over all the stages of its call.
type patience struct {
	ctx      context.Context
	start    time.Time
	timeout  time.Duration
	timer    *time.Timer // made by the first wait
	extended bool
	expired  bool
}

func (p *patience) stop() {
	if p.timer != nil {
		p.timer.Stop()
	}
}

// await returns nil once ready is closed, or else why the caller has given up.
func (p *patience) await(ready <-chan struct{}) error {
	if p.timer == nil {
		p.timer = time.NewTimer(p.timeout - time.Since(p.start))
	}
	for !p.expired {
		select {
		case <-ready:
			return nil
		case <-p.ctx.Done():
			return p.ctx.Err()
		case <-p.timer.C:
		}
		// A timer that is noticed late means that this process was stopped or starved.
		// The reply may be waiting to be read, so the server is not blamed yet.
		if p.expired = p.extended || time.Since(p.start) < p.timeout+max(p.timeout/20, jitter); !p.expired {
			p.extended = true
			p.timer.Reset(p.timeout)
		}
	}
	return errTimeout
}

func (p *patience) sleep(d time.Duration) error {
	over := make(chan struct{})
	defer time.AfterFunc(d, func() { close(over) }).Stop()
	return p.await(over)
}
