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
	client  redis.UniversalClient
	script  *script
	timeout time.Duration
	cluster cluster // or nil
	ring    ring    // or nil

	common *lane       // for a single server, and for keys whose server is unknown
	mapped atomic.Bool // the cluster's client knows its slots, so asking it cannot block

	mu    sync.RWMutex
	lanes map[string]*lane // by address
}

func newRouter(client redis.UniversalClient, timeout time.Duration) *router {
	r := &router{client: client, script: newScript(), timeout: timeout, lanes: map[string]*lane{}}
	r.cluster, _ = client.(cluster)
	r.ring, _ = client.(ring)
	r.common = r.newLane()
	if single, ok := client.(*redis.Client); ok && canBePunctual(single.Options()) {
		r.common.sendNow = func(ctx context.Context, batch []*request) {
			// A copy shares the pool and today's hooks, but has options of its own.
			punctual := single.WithTimeout(timeout + overtime)
			punctual.Options().ContextTimeoutEnabled = true
			r.script.send(ctx, punctual, batch)
		}
	}
	return r
}

// canBePunctual reports whether deadlines alone would bound a client's calls:
// its connections take them, and setting one up runs none of the user's code.
func canBePunctual(o *redis.Options) bool {
	return o.ReadTimeout >= 0 && o.WriteTimeout >= 0 && o.OnConnect == nil && o.Limiter == nil &&
		o.CredentialsProvider == nil && o.CredentialsProviderContext == nil && o.StreamingCredentialsProvider == nil
}

func (r *router) newLane() *lane { return &lane{timeout: r.timeout, send: r.send} }

func (r *router) send(ctx context.Context, batch []*request) {
	if r.cluster == nil {
		r.script.send(ctx, r.client, batch)
		return
	}
	if !r.mapped.Load() {
		if _, err := r.cluster.MasterForKey(ctx, batch[0].keys[0]); err == nil {
			r.mapped.Store(true)
		}
	}
	// The client looks for a failover when it retries, which it may not do here.
	reload := func() { r.cluster.ReloadState(context.Background()) }
	stop := context.AfterFunc(ctx, reload)
	r.script.send(ctx, r.client, batch)
	if stop() && failureOf(batch) != nil {
		reload()
	}
}

func (r *router) lane(key string) *lane {
	var server *redis.Client
	switch { // with an error the server is unknown, and the call will say why
	case r.ring != nil:
		server, _ = r.ring.GetShardClientForKey(key)
	case r.mapped.Load():
		server, _ = r.cluster.MasterForKey(context.Background(), key)
	}
	if server == nil {
		return r.common
	}
	addr := server.Options().Addr
	r.mu.RLock()
	l := r.lanes[addr]
	r.mu.RUnlock()
	if l != nil {
		return l
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lanes[addr] == nil {
		r.lanes[addr] = r.newLane()
	}
	return r.lanes[addr]
}

// impaired reports whether a server is failing, though one has just answered.
func (r *router) impaired() bool {
	if r.cluster == nil && r.ring == nil {
		return r.common.unwritable.Load()
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, l := range r.lanes {
		if l.failing() {
			return true
		}
	}
	return false
}
