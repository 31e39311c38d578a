package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/overload"
)

// goAlone lets a caller make its own trip, if the lane is idle and the server is
// near. Handing the call to a worker and back would take as long as the trip.
// It reports whether the call has ended; if not, it was never written.
func (l *lane) goAlone(p *patience, c *call) (ended bool) {
	if !l.server.canBePunctual || !p.canIgnoreContext() || !l.claimIdle() {
		return false
	}
	batch, start := []*call{c}, time.Now()
	defer func() { // even if one of the client's hooks panics
		l.mu.Lock()
		defer l.mu.Unlock()
		if ended {
			l.health.noteTrip(batch, start)
		}
		l.calm.workers--
		l.startWorker(&l.calm)
	}()

	// A copy of the client shares its pool and hooks, but has options of its own.
	punctual := l.server.node.WithTimeout(l.timeout + overtime)
	punctual.Options().ContextTimeoutEnabled = true

	// Without a connection in a quarter of the time, a worker takes over: see server.findDelay.
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout/4)
	defer cancel()
	l.server.script.run(socketDeadline{ctx, p.start.Add(l.timeout)}, punctual, batch)
	if errors.Is(c.err, errTimeout) && time.Since(p.start) > l.timeout+max(l.timeout/2, jitter) {
		// This process was paused past the deadline, which has cost the connection and
		// its reply. The server may be well, so no FailureMode may admit the request.
		c.err = fmt.Errorf("%w: this process was paused: %w", overload.Err, c.err)
	}
	return c.state.Load() == written || !errors.Is(c.err, errTimeout)
}

func (l *lane) claimIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calm.workers > 0 || !l.health.isNear() {
		return false
	}
	l.calm.workers++
	return true
}

// socketDeadline is a context whose Deadline, which the client puts on its socket,
// is later than its end, which only stops the wait for a connection.
type socketDeadline struct {
	context.Context
	deadline time.Time
}

func (s socketDeadline) Deadline() (time.Time, bool) { return s.deadline, true }

// canIgnoreContext reports whether the caller can do without noticing the end of
// its context for as long as a trip may take.
func (p *patience) canIgnoreContext() bool {
	if deadline, ok := p.ctx.Deadline(); ok && time.Until(deadline) < p.timeout {
		return false
	}
	return p.timeout <= defaultTimeout || p.ctx.Done() == nil
}

// canBePunctual reports whether a deadline on the socket is enough to end a client's calls
// on time. It is not if deadlines are turned off, if connecting runs the user's code, or
// under TLS, where an idle connection must be checked first.
func canBePunctual(o *redis.Options) bool {
	return o.ReadTimeout >= 0 && o.WriteTimeout >= 0 && o.OnConnect == nil && o.Limiter == nil && o.TLSConfig == nil &&
		o.CredentialsProvider == nil && o.CredentialsProviderContext == nil && o.StreamingCredentialsProvider == nil
}
