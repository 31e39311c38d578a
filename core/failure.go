package core

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// FailureMode says who decides while the store fails.
type FailureMode int

const (
	// FailLocal decides in this process's memory, with 1/[Config.Replicas] of each limit.
	// Of a fixed or calendar window, it shares out only what the store last said was left.
	// What it admits is never added to the store's counters.
	FailLocal FailureMode = iota
	// FailOpen admits a request without counting it. The Redis store still refuses a key
	// that was flooding it, until that key's wait is over. No mode admits after [ErrBacklog].
	FailOpen
	// FailClosed admits nothing: calls return an error wrapping [ErrUnavailable].
	FailClosed
)

// String returns "local", "open" or "closed".
func (m FailureMode) String() string {
	if m < FailLocal || m > FailClosed {
		return fmt.Sprintf("FailureMode(%d)", int(m))
	}
	return [...]string{"local", "open", "closed"}[m]
}

// degrade answers a request whose store returned err.
func (l *Limiter) degrade(ctx context.Context, key string, req *request, d *Decision, err error) error {
	f := l.family
	if req.storeOnly {
		return err
	}
	// Hanging up must not be a way around the store, nor look like an outage.
	if gone := callerError(ctx); gone != nil {
		if l.plan.enforces {
			return gone
		}
		req.storeErr = gone
		l.admitBlind(key, req, d)
		return nil
	}
	err = unavailable(err)
	backlog := errors.Is(err, ErrBacklog)
	if !backlog {
		f.logOutage(ctx, req.logger, err)
	}
	if (backlog || f.onError == FailClosed) && l.plan.enforces {
		return err
	}
	d.Degraded, req.storeErr = true, err
	if f.onError == FailLocal {
		l.takeFromMemory(f.shareOf(l.plan), key, req, d)
	} else {
		l.admitBlind(key, req, d)
	}
	return nil
}

// admitBlind admits a request without counting it.
func (l *Limiter) admitBlind(key string, req *request, d *Decision) {
	d.Allowed, req.at = true, time.Now().UnixMicro()
	if req.wantTicket || l.plan.leases {
		req.ticket = l.newTicket(key, req.cost, d, nil, nil)
	}
}

// callerError is ctx.Err, but does not wait for the timer of a deadline that
// has passed: a store's socket may have noticed first.
func callerError(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return nil
}

// lingering returns a context that ends at ctx's deadline, but only 100 ms after ctx is cancelled.
func lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(100*time.Millisecond, cancel) })
	release := context.CancelFunc(func() {})
	if deadline, ok := ctx.Deadline(); ok {
		later, release = context.WithDeadline(later, deadline)
	}
	return later, func() {
		stop()
		release()
		cancel()
	}
}

// blame returns the caller's own error if its context has ended, and otherwise
// err as a failure of the store.
func blame(ctx context.Context, err error) error {
	if gone := callerError(ctx); gone != nil {
		return gone
	}
	return unavailable(err)
}

func unavailable(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
