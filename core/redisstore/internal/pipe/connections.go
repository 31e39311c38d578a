package pipe

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server may close a connection that has been idle this long. Redis's own timeout is at least a second.
const idleRisk = 900 * time.Millisecond

// connections is what a lane suspects of the client's pool. The lane's lock guards it.
//
// By itself the client gets past a bad connection by retrying on the next, but it may not
// retry our commands. So a lane sends probes, which are safe to repeat, to use bad ones up.
type connections struct {
	suspect   bool        // one was closed or read-only, so the others may be too
	hopeless  time.Time   // when probes last found no good one
	inspected time.Time   // see Lane.inspect
	lastUsed  []time.Time // for TLS: a guess at the idle ones, with the next to be used last
	tls       bool
}

// canDoBetter learns from a command's error. It reports whether the command did not run,
// and may well succeed if it is sent again.
func (c *connections) canDoBetter(err error) bool {
	// After a failover behind one address, the old connections still lead to the old primary.
	if isBadConnection(err) && time.Since(c.hopeless) >= retryEvery {
		c.suspect = true
		return Code(err) == "READONLY"
	}
	return errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrPoolTimeout)
}

func (c *connections) noteUse() {
	if c.tls {
		c.lastUsed = append(c.lastUsed, time.Now())
	}
}

// takeIdle reports whether the server may have closed the connection that the next trip
// gets. The client notices that by itself, but not under TLS.
func (c *connections) takeIdle() (atRisk bool) {
	last := len(c.lastUsed) - 1
	if last < 0 {
		return c.tls
	}
	used := c.lastUsed[last]
	c.lastUsed = c.lastUsed[:last]
	return time.Since(used) >= idleRisk
}

// dropBadConnections readies a trip. If the server cannot be reached, the trip will say why.
func (l *Lane) dropBadConnections(name string) {
	l.mu.Lock()
	// Further away, a new connection would not be ready in time anyway.
	needed := l.connections.takeIdle() && l.distance < l.pipe.timeout/4 || l.connections.suspect
	l.mu.Unlock()
	if !needed {
		return
	}
	tries := l.pool + 1 // Each failure takes one out of the pool, so the last try has a new one.
	for tries > 0 && isBadConnection(l.probe(name)) {
		tries--
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections.suspect = false
	if tries == 0 {
		l.connections.hopeless = time.Now()
	}
}

// inspect looks into a trip that is slow, at most once a second.
//
// If the server refuses connections, the client retries for longer than callers wait, and
// so they would never learn why. A dial of our own finds that out.
//
// If it takes them, then they are slow to set up, or the pooled ones have gone dead. So
// probes take as many as the tracks can need. That opens new ones together and not one
// for each burst, and it keeps the dead ones from later trips.
func (l *Lane) inspect(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.node == nil || l.inUse >= l.pool || time.Since(l.connections.inspected) < retryEvery {
		return
	}
	l.connections.inspected = time.Now()
	l.withConnection(func() {
		err := dial(l.node.Options())
		l.mu.Lock()
		defer l.mu.Unlock()
		l.health.clue = err
		for err == nil && l.inUse <= l.calm.maxTrips+l.crowded.maxTrips && l.inUse < l.pool {
			l.withConnection(func() { _ = l.probe(name) }) // A failure shows in the next trip.
		}
	})
}

func dial(o *redis.Options) error {
	ctx, cancel := context.WithTimeout(context.Background(), o.DialTimeout)
	defer cancel()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// probe deletes a name that does not exist, on the server that holds the given one. Unlike
// a PING, that can be routed, and fails on a read-only server. It goes as a pipeline, since
// newer clients keep a pool for those.
func (l *Lane) probe(name string) error {
	ctx, pipeline := context.Background(), l.pipe.client.Pipeline()
	_ = pipeline.Process(ctx, once{redis.NewCmd(ctx, "del", name+":probe")}) // This only queues it.
	_, err := pipeline.Exec(ctx)
	return err
}
