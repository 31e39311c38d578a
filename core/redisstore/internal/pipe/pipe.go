// Package pipe gets commands to a Redis server and back in time. It does not know
// what they mean.
//
// A [Caller] sends a [Command] on the [Lane] of its server. The lane takes commands on
// trips, each of which is one pipeline of the go-redis client. A trip has a goroutine of
// its own, so the caller can stop waiting whatever the client's options are, and the
// trip can go on to open a slow connection or to bring a late reply.
package pipe

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// cluster and ring are the clients that spread names over several servers.
type (
	cluster interface {
		MasterForKey(ctx context.Context, name string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(name string) (*redis.Client, error)
	}
)

// Pipe gives each of a client's servers a lane, so that a dead one holds up only its own
// commands. The client still routes every command, so a wrong lane costs only speed.
type Pipe struct {
	client  redis.UniversalClient
	cluster cluster // the same client, or nil
	ring    ring    // the same client, or nil
	timeout time.Duration
	beats   beats

	common *Lane                            // for a single server, and for names whose server is unknown
	lanes  atomic.Pointer[map[string]*Lane] // by address; a change replaces the map
	mapped atomic.Bool                      // the cluster's client knows its slots, so asking it cannot block
}

// New returns a pipe whose callers wait for so long. It does not connect.
func New(client redis.UniversalClient, timeout time.Duration) *Pipe {
	p := &Pipe{client: client, timeout: timeout, beats: beats{length: timeout / patience}}
	p.cluster, _ = client.(cluster)
	p.ring, _ = client.(ring)
	single, _ := client.(*redis.Client)
	p.common = newLane(p, single)
	p.lanes.Store(&map[string]*Lane{})
	return p
}

// Failing reports whether any server is failing.
func (p *Pipe) Failing() bool {
	lanes := *p.lanes.Load()
	for _, l := range lanes {
		if l.Failing() {
			return true
		}
	}
	return len(lanes) == 0 && p.common.Failing()
}

// lane returns the lane of the server that holds a name.
func (p *Pipe) lane(name string) *Lane {
	var node *redis.Client
	switch { // After an error the server is unknown, and the command will find out why.
	case p.ring != nil:
		node, _ = p.ring.GetShardClientForKey(name)
	case p.mapped.Load():
		node, _ = p.cluster.MasterForKey(context.Background(), name)
	}
	if node == nil {
		return p.common
	}
	for addr := node.Options().Addr; ; {
		lanes := p.lanes.Load()
		if l := (*lanes)[addr]; l != nil && l.node == node { // A server that left and came back has a new client.
			return l
		}
		changed := maps.Clone(*lanes)
		changed[addr] = newLane(p, node)
		p.lanes.CompareAndSwap(lanes, &changed)
	}
}

// mapCluster has a cluster's client find its slots, which can block. So only a trip may call it.
func (p *Pipe) mapCluster(name string) {
	if p.cluster == nil || p.mapped.Load() {
		return
	}
	if _, err := p.cluster.MasterForKey(context.Background(), name); err == nil {
		p.mapped.Store(true)
	}
}

// lookForFailover has a cluster's client read its slots again, in the background. By itself
// it does that only when it retries a command, which it may not do with ours.
func (p *Pipe) lookForFailover() {
	if p.cluster != nil {
		p.cluster.ReloadState(context.Background())
	}
}
