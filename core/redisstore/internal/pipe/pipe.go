// Package pipe gets commands to a Redis server and back in time. It does not know
// what they mean.
//
// A [Caller] sends a [Command] to a [Node], which stands for one server. The node groups
// commands into batches, each of which is one pipeline of the go-redis client. A batch has a
// goroutine of its own, so the caller can stop waiting whatever the client's options are, and
// the batch can go on to open a slow connection or to deliver a late reply.
//
// A node has up to 16 batches in flight, within the client's PoolSize and MaxActiveConns. When most are
// in use, commands gather and share the next, which adds up to a quarter of a round trip. A batch of one
// command has its caller's context values, so that a tracing hook sees its span; a shared batch has none.
//
// Past the server's capacity, commands queue up. The newest that has used half its time and the oldest
// that has not go in turns, so that the server works for callers who still wait, and a hiccup is made up for.
//
//	pipe.go              finds the node that holds a Redis key
//	ticker.go            counts the timeout, so that a busy process takes no healthy server for dead
//	caller.go            all the waiting that a caller does
//	node.go              when a batch is sent, and with which commands; its lock also guards the next three
//	breaker.go           the circuit breaker, and the latency measured from each batch
//	probes.go            uses up the pool's closed, read-only or silent connections
//	dial.go              finds out why a connection is slow to open, and opens others ahead of need
//	batch.go, errors.go  one pipeline, and what its errors prove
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
		ForEachMaster(ctx context.Context, f func(context.Context, *redis.Client) error) error
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(name string) (*redis.Client, error)
	}
)

// Pipe keeps a [Node] for each of a client's servers, so that a dead one holds up only its own
// commands. The client still routes every command, so one on the wrong node arrives all the same.
// But a pipeline waits for the slowest of its servers, and fails whole if one is marked as failed.
type Pipe struct {
	client  redis.UniversalClient
	cluster cluster // the same client, or nil
	ring    ring    // the same client, or nil
	timeout time.Duration
	ticker  ticker

	nodes       atomic.Pointer[map[string]*Node] // by address; a change replaces the map
	defaultNode *Node                            // for a single server, and for keys that have no working one
	serverless  atomic.Pointer[string]           // the name of the last such key

	// Callers wait on slotsNode until a cluster's client knows its slots. Its batches send none of their commands.
	slotsNode   *Node
	slotsLoaded atomic.Bool               // asking the client for a key's server can no longer block
	unsettledAt atomic.Pointer[time.Time] // when the slots were loaded, or a server last failed
}

// New returns a pipe whose callers wait for so long. It does not connect.
func New(client redis.UniversalClient, timeout time.Duration) *Pipe {
	p := &Pipe{client: client, timeout: timeout, ticker: ticker{period: timeout / timeoutTicks}}
	p.cluster, _ = client.(cluster)
	p.ring, _ = client.(ring)
	single, _ := client.(*redis.Client)
	p.defaultNode, p.slotsNode = newNode(p, single), newNode(p, nil)
	p.nodes.Store(&map[string]*Node{})
	return p
}

// Failing reports whether any server is failing.
func (p *Pipe) Failing() bool {
	for _, n := range *p.nodes.Load() {
		if n.Failing() {
			return true
		}
	}
	// Once its keys have a server again, the default node gets no command that could show a recovery.
	name := p.serverless.Load()
	return p.defaultNode.Failing() && (name == nil || p.node(*name) == p.defaultNode)
}

// node returns the node that holds the named Redis key. A cluster's slots must have been loaded.
func (p *Pipe) node(name string) *Node {
	var client *redis.Client
	switch { // After an error the server is unknown, and the command will find out why.
	case p.ring != nil:
		client, _ = p.ring.GetShardClientForKey(name)
	case p.cluster != nil:
		client = p.master(name)
	default:
		return p.defaultNode
	}
	if client == nil {
		p.serverless.Store(new(name))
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

// master returns the client of the master that holds the named Redis key, or nil if it has no working one.
//
// Redis 8 lists a failed master without its slots. For a slot that nobody has, the client names
// a master at random, whose batches would then follow a redirection to the dead one. Only asking
// again can show that, which is too slow to do while all is well.
func (p *Pipe) master(name string) *redis.Client {
	const asks = 20 // Between two masters, one key in a million is missed.
	client, _ := p.cluster.MasterForKey(context.Background(), name)
	if client != nil && time.Since(*p.unsettledAt.Load()) < failureTTL {
		for range asks {
			if again, _ := p.cluster.MasterForKey(context.Background(), name); again != client {
				return nil
			}
		}
	}
	return client
}

// loadSlots has a cluster's client find its slots. That can block, so only a batch's goroutine
// may call it.
//
// The client asks its addresses in a random order, and tries a dead one for many seconds. So it
// is made to start again, each time with more patience, in case the servers are only far away.
func (p *Pipe) loadSlots(name string) error {
	for patience := p.timeout; !p.slotsLoaded.Load(); patience *= 2 {
		deadline := time.Now().Add(patience)
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		_, err := p.cluster.MasterForKey(ctx, name)
		cancel()
		// The error may be only that this key's master has failed. With a context
		// that has ended, the client can list the masters only if it knows them.
		if err == nil || p.cluster.ForEachMaster(ctx, func(context.Context, *redis.Client) error { return nil }) == nil {
			p.unsettledAt.Store(new(time.Now()))
			p.slotsLoaded.Store(true)
		} else if time.Now().Before(deadline) {
			return err
		}
	}
	return nil
}

// reloadSlots has a cluster's client read its slots again in the background, in case of a
// failover. By itself it does that only when it retries a command, which it may not do with
// ours. The first reading is left to loadSlots, which could not interrupt this one.
func (p *Pipe) reloadSlots() {
	if p.slotsLoaded.Load() {
		p.unsettledAt.Store(new(time.Now()))
		p.cluster.ReloadState(context.Background())
	}
}
