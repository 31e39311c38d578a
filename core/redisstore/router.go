package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// cluster and ring are the clients that spread keys over several servers.
type (
	cluster interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ReloadState(ctx context.Context)
	}
	ring interface {
		GetShardClientForKey(key string) (*redis.Client, error)
	}
)

// router gives each server a lane, so that a dead one holds up only its own
// keys. The client still routes every command: a wrong lane costs only speed.
type router struct {
	script  *script
	timeout time.Duration
	cluster cluster // or nil
	ring    ring    // or nil

	common *lane       // for a single server, and for keys whose server is unknown
	mapped atomic.Bool // the cluster's client knows its slots, so asking it cannot block

	mu    sync.RWMutex
	lanes map[string]*lane // by address
}

func newRouter(client redis.UniversalClient, timeout time.Duration, receive func(*call, string, time.Time) error) *router {
	r := &router{script: newScript(client, receive), timeout: timeout, lanes: map[string]*lane{}}
	r.cluster, _ = client.(cluster)
	r.ring, _ = client.(ring)
	single, _ := client.(*redis.Client)
	r.common = r.newLane(single)
	return r
}

func (r *router) newLane(node *redis.Client) *lane {
	server := newServer(r.script, node, r.timeout)
	if r.cluster != nil {
		server.before = r.followCluster
	}
	return newLane(server, r.timeout)
}

// followCluster keeps the client's map of the cluster up to date around a trip.
// The client looks for a failover only when it retries, which it may not do here.
func (r *router) followCluster(ctx context.Context, batch []*call) (after func()) {
	if !r.mapped.Load() {
		if _, err := r.cluster.MasterForKey(ctx, batch[0].keys[0]); err == nil {
			r.mapped.Store(true)
		}
	}
	reload := func() { r.cluster.ReloadState(context.Background()) }
	stop := context.AfterFunc(ctx, reload)
	return func() {
		if stop() && failureOf(batch) != nil {
			reload()
		}
	}
}

func (r *router) lane(key string) *lane {
	var node *redis.Client
	switch { // with an error the server is unknown, and the call will say why
	case r.ring != nil:
		node, _ = r.ring.GetShardClientForKey(key)
	case r.mapped.Load():
		node, _ = r.cluster.MasterForKey(context.Background(), key)
	}
	if node == nil {
		return r.common
	}
	addr := node.Options().Addr
	r.mu.RLock()
	l := r.lanes[addr]
	r.mu.RUnlock()
	if l != nil && l.server.node == node {
		return l
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l = r.lanes[addr]; l == nil || l.server.node != node { // a server that left and came back has a new client
		r.lanes[addr] = r.newLane(node)
	}
	return r.lanes[addr]
}

// impaired reports whether any server is failing.
func (r *router) impaired() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, l := range r.lanes {
		if l.failing() {
			return true
		}
	}
	return len(r.lanes) == 0 && r.common.failing()
}
