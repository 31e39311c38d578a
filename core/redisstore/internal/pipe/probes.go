package pipe

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server may close a connection that has been idle this long. Redis's own timeout is at least a second.
const idleRisk = 900 * time.Millisecond

// probes tracks whether the client's pool may hold bad connections. The node's lock guards it.
//
// By itself the client gets past a bad connection by retrying on the next, but it may not
// retry our commands. So a node sends probes, which are safe to repeat, to use bad ones up.
type probes struct {
	suspect bool      // a connection was closed or read-only, so the others may be too
	tries   int       // how many more probes may look for a good one
	triedAt time.Time // when one last did so
	sweptAt time.Time // see Node.sweep

	// Under TLS the client cannot tell that the server has closed an idle connection. So the node
	// notes when it returned each to the pool, which gives out the most recent first.
	tls       bool
	idleSince []time.Time
}

// shouldResend reports whether a command did not run, and may well succeed if it is sent again.
// It also starts the probing if err shows a bad connection. The lock must be held.
func (n *Node) shouldResend(err error) bool {
	if isBadConnection(err) {
		n.suspect()
		// After a failover behind one address, the old connections still lead to the old primary.
		return Code(err) == "READONLY" && n.probes.suspect
	}
	return errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrPoolTimeout)
}

// suspect allows a probe for each idle connection, and for a new one. It allows no more until
// they have stopped for a second, or a server that stays read-only would get a storm of new ones.
func (n *Node) suspect() {
	if time.Since(n.probes.triedAt) >= retryEvery {
		n.probes.tries, n.probes.triedAt = n.idleConnections()+n.inUse+1, time.Now()
	}
	n.probes.suspect = n.probes.tries > 0
}

func (n *Node) idleConnections() int {
	if n.client == nil {
		return n.pool
	}
	stats := n.client.PoolStats()
	idle := int(stats.IdleConns)
	if own := stats.PipelineStats; own != nil { // Pipelines can have a pool of their own.
		idle += int(own.IdleConns)
	}
	return idle
}

// dropBadConnections runs before a batch is sent. If the server cannot be reached, the batch will say why.
func (n *Node) dropBadConnections(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	// From further away than this, a new connection would not be ready in time anyway.
	atRisk := n.probes.takeIdle() && n.minRTT < n.pipe.timeout/4
	for ; atRisk || n.probes.suspect; atRisk = false {
		n.mu.Unlock()
		err := n.probe(name, func() {})
		n.mu.Lock()
		if !isBadConnection(err) {
			n.probes.suspect = false
			return
		}
		if atRisk {
			n.suspect()
		}
		n.probes.tries--
		n.probes.suspect, n.probes.triedAt = n.probes.tries > 0, time.Now()
	}
}

// takeIdle reports whether the server may have closed, unseen, the connection that a batch is about to take.
func (p *probes) takeIdle() bool {
	last := len(p.idleSince) - 1
	if last < 0 {
		return p.tls
	}
	used := p.idleSince[last]
	p.idleSince = p.idleSince[:last]
	return time.Since(used) >= idleRisk
}

// sweep probes the idle connections of a server that has gone silent, since they may be as dead
// as the one that showed it. Each probe that gets a connection keeps it from later batches, and
// starts the next probe. That ends with the first that has to open a connection, or with any
// answer. The lock must be held.
func (n *Node) sweep(name string) {
	if n.breaker.failures == 0 || n.inUse >= n.maxProbes() {
		return
	}
	n.withConnection(func() {
		err := n.probe(name, sync.OnceFunc(func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.sweep(name)
		}))
		n.mu.Lock()
		defer n.mu.Unlock()
		if err == nil {
			n.breaker.recordSuccess()
		}
	})
}

// maxProbes leaves a fifth of the pool to batches and to the service, since on a frozen server probes hang.
func (n *Node) maxProbes() int { return n.pool * 4 / 5 }

// probe deletes a key that does not exist, on the server that holds the given one. Unlike
// a PING, that can be routed, and fails on a read-only server. It goes as a pipeline, since
// newer clients keep a pool for those. It calls connected when the client starts to write.
func (n *Node) probe(name string, connected func()) error {
	ctx, pipeline, absent := context.Background(), n.pipe.client.Pipeline(), name+":probe"
	_ = pipeline.Process(ctx, noRetry{redis.NewCmd(ctx, "del", absent, watchedArg{absent, connected})}) // This only queues it.
	_, err := pipeline.Exec(ctx)
	return err
}

type watchedArg struct {
	value   string
	written func()
}

func (w watchedArg) MarshalBinary() ([]byte, error) {
	w.written()
	return []byte(w.value), nil
}

func (w watchedArg) String() string { return w.value }
