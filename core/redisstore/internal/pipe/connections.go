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
	idle    []time.Time   // when each that the lane has put back was last used; the last is used next
	tls     bool          // the client cannot tell that the server has closed one
	nearest time.Duration // the quickest round trip ever; 0 until there has been one

	suspect bool      // one was closed or read-only, so the others may be too
	tries   int       // how many more probes may look for a good one
	triedAt time.Time // when one last did so

	dialledIn int64     // 1 more than the round in which the lane last dialled by itself
	fannedOut time.Time // see Lane.fanOut
}

// takeIdle notes that a connection is taken, and reports whether it was in use just now.
func (c *connections) takeIdle() (fresh bool) {
	if last := len(c.idle) - 1; last >= 0 {
		fresh, c.idle = time.Since(c.idle[last]) < idleRisk, c.idle[:last]
	}
	return fresh
}

// canDoBetter learns from a command's error. It reports whether the command did not run,
// and may well succeed if it is sent again. The lock must be held.
func (l *Lane) canDoBetter(err error) bool {
	if isBadConnection(err) {
		l.suspectConnections()
		// After a failover behind one address, the old connections still lead to the old primary.
		return Code(err) == "READONLY" && l.connections.suspect
	}
	return errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrPoolTimeout)
}

// suspectConnections allows enough probes to use up the idle connections, and those that newer
// clients keep apart for pipelines. It allows no more until they have stopped for a second,
// or a server that is read-only for good would be flooded with new connections.
func (l *Lane) suspectConnections() {
	c := &l.connections
	if time.Since(c.triedAt) >= retryEvery {
		c.tries = calmTrips + crowdedTrips + 1
		if l.node != nil {
			c.tries += int(l.node.PoolStats().IdleConns)
		}
	}
	c.suspect = c.tries > 0
}

// dropBadConnections readies a trip. If the server cannot be reached, the trip will say why.
func (l *Lane) dropBadConnections(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.connections
	// From further away than this, a new connection would not be ready in time anyway.
	if !c.takeIdle() && c.tls && c.nearest < l.pipe.timeout/4 {
		l.suspectConnections()
	}
	for c.suspect {
		l.mu.Unlock()
		err := l.probe(name)
		l.mu.Lock()
		if !isBadConnection(err) {
			c.suspect = false
			return
		}
		c.tries, c.triedAt = c.tries-1, time.Now()
		c.suspect = c.tries > 0
	}
}

// findDelay is for a trip that has had no connection for half the timeout. If the server refuses
// them, the client retries for longer than callers wait, and they would never learn why. So
// when nothing has been heard since the trip left, and no failure is known, the lane dials once.
func (l *Lane) findDelay(name string, round int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.connections
	if l.node == nil || l.inUse >= l.pool || l.health.failures > 0 || l.health.round != round || c.dialledIn > round {
		return
	}
	c.dialledIn = round + 1
	l.mu.Unlock()
	err := dial(l.node.Options())
	l.mu.Lock()
	l.health.clue = err
	if err == nil && round == 0 { // The very first connection is slow, so the others will be too.
		l.fanOut(name, l.pool)
	}
}

func dial(o *redis.Options) error {
	if o.Addr == "FailoverClient" { // Sentinel's dialer opens connections of its own, which could outlive Close.
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), o.DialTimeout)
	defer cancel()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// fanOut has up to n probes each take a connection, at most once a second. That opens slow ones
// together and not one for each burst, and it keeps dead ones from later trips. It leaves a
// fifth of the pool alone, since on a frozen server they hang. The lock must be held.
func (l *Lane) fanOut(name string, n int) {
	c := &l.connections
	if time.Since(c.fannedOut) < retryEvery {
		return
	}
	c.fannedOut = time.Now()
	for range min(n, min(calmTrips+crowdedTrips, l.pool*4/5)-l.inUse) {
		c.takeIdle()
		l.withConnection(func() {
			if l.probe(name) == nil { // A failure shows in the next trip.
				l.mu.Lock()
				defer l.mu.Unlock()
				c.idle = append(c.idle, time.Now())
			}
		})
	}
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
