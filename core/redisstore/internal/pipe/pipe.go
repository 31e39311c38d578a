// Package pipe gets commands to a Redis server and back in time. It does not know
// what they mean.
//
// A [Caller] sends a [Command] to a [Node], which stands for one server. The node groups
// commands into batches, each of which is one pipeline of the go-redis client. A batch has a
// goroutine of its own, so the caller can stop waiting whatever the client's options are, and
// the batch can go on to open a slow connection or to deliver a late reply.
package pipe

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// cluster and ring are the clients that spread keys over several servers.
type (
	cluster interface {
		MasterForKey(ctx context.Context, name string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(name string) (*redis.Client, error)
	}
)

// Pipe keeps a [Node] for each of a client's servers, so that a dead one holds up only its own
// commands. The client still routes every command, so picking the wrong node costs only speed.
type Pipe struct {
	client  redis.UniversalClient
	cluster cluster // the same client, or nil
	ring    ring    // the same client, or nil
	timeout time.Duration
	ticker  ticker

	defaultNode *Node                            // for a single server, and for keys whose server is unknown
	nodes       atomic.Pointer[map[string]*Node] // by address; a change replaces the map
	slotsLoaded atomic.Bool                      // the cluster's client knows its slots, so asking it cannot block
}

// New returns a pipe whose callers wait for so long. It does not connect.
func New(client redis.UniversalClient, timeout time.Duration) *Pipe {
	p := &Pipe{client: client, timeout: timeout, ticker: ticker{period: timeout / timeoutTicks}}
	p.cluster, _ = client.(cluster)
	p.ring, _ = client.(ring)
	single, _ := client.(*redis.Client)
	p.defaultNode = newNode(p, single)
	p.nodes.Store(&map[string]*Node{})
	return p
}

// Failing reports whether any server is failing.
func (p *Pipe) Failing() bool {
	nodes := *p.nodes.Load()
	for _, n := range nodes {
		if n.Failing() {
			return true
		}
	}
	return len(nodes) == 0 && p.defaultNode.Failing()
}

// node returns the node that holds the named Redis key.
func (p *Pipe) node(name string) *Node {
	var client *redis.Client
	switch { // After an error the server is unknown, and the command will find out why.
	case p.ring != nil:
		client, _ = p.ring.GetShardClientForKey(name)
	case p.slotsLoaded.Load():
		client, _ = p.cluster.MasterForKey(context.Background(), name)
	}
	if client == nil {
		return p.defaultNode
	}
	for addr := client.Options().Addr; ; {
		nodes := p.nodes.Load()
		if n := (*nodes)[addr]; n != nil && n.client == client { // A server that left and came back has a new client.
			return n
		}
		changed := maps.Clone(*nodes)
		changed[addr] = newNode(p, client)
		p.nodes.CompareAndSwap(nodes, &changed)
	}
}

// loadSlots has a cluster's client find its slots. That can block, so only a batch's goroutine
// may call it.
func (p *Pipe) loadSlots(name string) {
	if p.cluster == nil || p.slotsLoaded.Load() {
		return
	}
	if _, err := p.cluster.MasterForKey(context.Background(), name); err == nil {
		p.slotsLoaded.Store(true)
	}
}

// reloadSlots has a cluster's client read its slots again in the background, in case of a
// failover. By itself it does that only when it retries a command, which it may not do with
// ours.
func (p *Pipe) reloadSlots() {
	if p.cluster != nil {
		p.cluster.ReloadState(context.Background())
	}
}
