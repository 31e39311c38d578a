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

// probes is what a lane suspects of the client's pool. The lane's lock guards it.
//
// By itself the client gets past a bad connection by retrying on the next, but it may not
// retry our commands. So a lane sends probes, which are safe to repeat, to use bad ones up.
type probes struct {
	suspect bool      // a connection was closed or read-only, so the others may be too
	tries   int       // how many more probes may look for a good one
	triedAt time.Time // when one last did so
	sweptAt time.Time // see Lane.sweep

	// Under TLS the client cannot tell that the server has closed an idle connection. So the
	// lane notes when it put each back. The pool gives out the last first.
	tls     bool
	putBack []time.Time
}

// canDoBetter learns from a command's error. It reports whether the command did not run,
// and may well succeed if it is sent again. The lock must be held.
func (l *Lane) canDoBetter(err error) bool {
	if isBadConnection(err) {
		l.suspect()
		// After a failover behind one address, the old connections still lead to the old primary.
		return Code(err) == "READONLY" && l.probes.suspect
	}
	return errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrPoolTimeout)
}

// suspect allows a probe for each idle connection, and for a new one. It allows no more until
// they have stopped for a second, or a server that stays read-only would get a storm of new ones.
func (l *Lane) suspect() {
	if time.Since(l.probes.triedAt) >= retryEvery {
		l.probes.tries, l.probes.triedAt = l.idleConnections()+l.inUse+1, time.Now()
	}
	l.probes.suspect = l.probes.tries > 0
}

func (l *Lane) idleConnections() int {
	if l.node == nil {
		return l.pool
	}
	stats := l.node.PoolStats()
	idle := int(stats.IdleConns)
	if own := stats.PipelineStats; own != nil { // Pipelines can have a pool of their own.
		idle += int(own.IdleConns)
	}
	return idle
}

// dropBadConnections readies a trip. If the server cannot be reached, the trip will say why.
func (l *Lane) dropBadConnections(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// From further away than this, a new connection would not be ready in time anyway.
	atRisk := l.probes.takeIdle() && l.distance < l.pipe.timeout/4
	for ; atRisk || l.probes.suspect; atRisk = false {
		l.mu.Unlock()
		err := l.probe(name, func() {})
		l.mu.Lock()
		if !isBadConnection(err) {
			l.probes.suspect = false
			return
		}
		if atRisk {
			l.suspect()
		}
		l.probes.tries--
		l.probes.suspect, l.probes.triedAt = l.probes.tries > 0, time.Now()
	}
}

// takeIdle reports whether the server may have closed, unseen, the connection that a trip is about to take.
func (p *probes) takeIdle() bool {
	last := len(p.putBack) - 1
	if last < 0 {
		return p.tls
	}
	used := p.putBack[last]
	p.putBack = p.putBack[:last]
	return time.Since(used) >= idleRisk
}

// sweep is for a server that has gone silent, since the idle connections may be as dead as the
// one that showed it. Each probe that gets one sends the next, and so keeps it from later trips.
// That ends with the first that has to open a connection, or with any answer. The lock must be held.
func (l *Lane) sweep(name string) {
	if l.health.failures == 0 || l.inUse >= l.mostProbes() {
		return
	}
	l.withConnection(func() {
		err := l.probe(name, sync.OnceFunc(func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.sweep(name)
		}))
		l.mu.Lock()
		defer l.mu.Unlock()
		if err == nil {
			l.health.noteAnswer()
		}
	})
}

// mostProbes leaves a fifth of the pool to trips and to the service, since on a frozen server probes hang.
func (l *Lane) mostProbes() int { return l.pool * 4 / 5 }

// probe deletes a name that does not exist, on the server that holds the given one. Unlike
// a PING, that can be routed, and fails on a read-only server. It goes as a pipeline, since
// newer clients keep a pool for those. It calls connected when the client starts to write.
func (l *Lane) probe(name string, connected func()) error {
	ctx, pipeline, absent := context.Background(), l.pipe.client.Pipeline(), name+":probe"
	_ = pipeline.Process(ctx, once{redis.NewCmd(ctx, "del", absent, watchedWord{absent, connected})}) // This only queues it.
	_, err := pipeline.Exec(ctx)
	return err
}

type watchedWord struct {
	word    string
	written func()
}

func (w watchedWord) MarshalBinary() ([]byte, error) {
	w.written()
	return []byte(w.word), nil
}

func (w watchedWord) String() string { return w.word }
