package pipe

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// defaultDialTimeout is the same as the client's.
const defaultDialTimeout = 5 * time.Second

// dialState limits how often a node acts on connections that are slow to open. The node's lock guards it.
type dialState struct {
	nextDial int64     // the first breaker generation in which the node may dial by itself
	warmedAt time.Time // see Node.warmUp
}

// diagnoseDial is called when a batch has had no connection for half the timeout. If the server
// refuses connections, the client retries for longer than callers wait, and they would never
// learn why. So if the server has not answered since the batch started, and no failure is known,
// the node dials once itself to get the error.
func (n *Node) diagnoseDial(name string, generation int64) {
	options := n.dialOptions()
	if options == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.inUse >= n.pool || n.breaker.failures > 0 || n.breaker.generation != generation || generation < n.dialState.nextDial {
		return
	}
	n.dialState.nextDial = generation + 1
	n.mu.Unlock()
	err := dial(options)
	n.mu.Lock()
	if err != nil {
		n.breaker.timeoutHint = err
	} else if generation == 0 && n.client != nil { // At start-up, the others should be ready as soon as the first is.
		n.warmUp(name)
	}
}

// dialOptions returns how to reach the node's server, or nil. For a cluster's slots, that is the first of its addresses.
func (n *Node) dialOptions() *redis.Options {
	if cluster, ok := n.pipe.client.(*redis.ClusterClient); ok && n == n.pipe.slotsNode && len(cluster.Options().Addrs) > 0 {
		c := cluster.Options()
		o := &redis.Options{Network: "tcp", Addr: c.Addrs[0], Dialer: c.Dialer, DialTimeout: c.DialTimeout, TLSConfig: c.TLSConfig}
		if o.Dialer == nil {
			o.Dialer = redis.NewDialer(o)
		}
		return o
	}
	// Sentinel's dialer opens connections of its own, which could outlive Close.
	if n.client == nil || n.client.Options().Addr == "FailoverClient" {
		return nil
	}
	return n.client.Options()
}

func dial(o *redis.Options) error {
	timeout := o.DialTimeout
	if timeout <= 0 { // The client has none, but nobody waits for this dial.
		timeout = defaultDialTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	start := time.Now()
	conn, err := o.Dialer(ctx, o.Network, o.Addr)
	if err == nil {
		_ = conn.Close()
	} else if o.DialTimeout < 0 && os.IsTimeout(err) && time.Since(start) < timeout {
		return fmt.Errorf("%w: this version of go-redis cannot connect with dial_timeout=0 or a negative DialTimeout", err)
	}
	return err
}

// warmUp sends probes to open all the connections that the two queues can need. Otherwise each
// larger burst would lose a batch to a new connection. It does so at most once a second. The
// lock must be held.
func (n *Node) warmUp(name string) {
	if time.Since(n.dialState.warmedAt) < retryEvery {
		return
	}
	n.dialState.warmedAt = time.Now()
	for n.inUse < min(normalBatches+hotBatches, n.maxProbes()) {
		n.withConnection(func() { _ = n.probe(name, func() {}) }) // A failure shows in the next batch.
	}
}
