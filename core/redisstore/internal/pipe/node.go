package pipe

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/queue"
)

const (
	// These are how many batches each queue may have in flight, and how many calls fit in one.
	// Together they need 16 connections, which the client's default pool has on two cores. When all
	// are full, they keep a server busy for about a third of the default timeout.
	normalBatches, normalSize = 12, 128
	hotBatches, hotSize       = 4, 256

	// A server could not work off a longer queue within the default timeout.
	maxQueue = 16_384

	// A server is near if a round trip can take less than the shortest sleep. Waiting for a batch
	// then costs less than sending another. So until a full batch is waiting, a queue has only as
	// many in flight as keep both sides busy: one being written, one at the server, one being read.
	nearRTT               = time.Millisecond
	nearBatches, nearSize = 3, 32

	// If a burst sent all of a queue's batches together, the next call would wait a whole round trip
	// for one to come back. So the last four are sent a quarter of a round trip apart.
	spacedBatches = 4

	// A measured round trip counts as recent for a second, and on a quiet node for this many
	// batches, so that one slow reply does not pass for the network's latency.
	recentBatches = 3
)

// Node sends the commands for one server. A command starts a batch at once unless many are in
// flight, and then it joins the next. So load makes larger batches, not longer waits.
type Node struct {
	pipe   *Pipe
	client *redis.Client // the client of this server alone; nil if that is unknown
	pool   int           // how many connections the client may have to the server

	rttTicks   atomic.Int64 // how long the last batch that was on time took
	onTimeTick atomic.Int64 // the ticker's count when it came back

	mu          sync.Mutex
	normal, hot sendQueue
	inUse       int           // connections that batches and probes hold or wait for
	minRTT      time.Duration // the quickest recent round trip, which load hardly lengthens
	measuredAt  time.Time     // when that was
	slower      int           // how many batches since then have taken longer
	breaker     breaker
	probes      probes
	dialState   dialState
}

// sendQueue holds the calls that wait for a batch. A node has one for normal calls and one for hot ones.
type sendQueue struct {
	maxBatches, maxSize int

	calls     queue.Queue[*call]
	batches   int       // in flight, and not overdue
	unfilled  int       // those of them that have yet to take their calls
	startedAt time.Time // when the latest took them
}

func newNode(p *Pipe, client *redis.Client) *Node {
	n := &Node{pipe: p, client: client, minRTT: nearRTT, slower: recentBatches, pool: 2 * (normalBatches + hotBatches)} // Half of those may be overdue.
	if client != nil {
		o := client.Options()
		n.pool, n.probes.tls = min(o.PoolSize, cmp.Or(max(o.MaxActiveConns, 0), o.PoolSize)), o.TLSConfig != nil
	}
	n.hot = sendQueue{maxBatches: max(min(hotBatches, n.pool/4), 1), maxSize: hotSize}
	n.normal = sendQueue{maxBatches: max(min(normalBatches, n.pool-n.hot.maxBatches), 1), maxSize: normalSize}
	n.onTimeTick.Store(-timeoutTicks)
	return n
}

// enqueue returns the breaker's generation in which the call begins. The breaker is not asked
// about a command that is sent again, since it has let that through already.
func (n *Node) enqueue(c *call, again bool) (generation int64, err error) {
	q := &n.normal
	if c.Hot {
		q = &n.hot
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if q.calls.Len() >= maxQueue {
		return 0, ErrQueueFull
	}
	if !again && !n.breaker.allow() {
		return 0, n.breaker.cause
	}
	q.calls.Push(c)
	n.startBatch(q)
	return n.breaker.generation, nil
}

// release takes one off a count of batches or connections, and lets the queues use the room. The
// one that has waited longer goes first, since the pool may have room for only one.
func (n *Node) release(count *int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*count--
	if n.hot.startedAt.Before(n.normal.startedAt) {
		n.startBatch(&n.hot)
	}
	n.startBatch(&n.normal)
	n.startBatch(&n.hot)
}

// startBatch is called with the lock held. It does nothing if no batch is needed or allowed.
func (n *Node) startBatch(q *sendQueue) {
	batches, size := n.bounds(q)
	if q.calls.Len() <= q.unfilled*size || q.batches >= batches || n.inUse >= n.pool {
		return
	}
	var wait time.Duration
	if spaced := min(spacedBatches, batches); n.minRTT >= nearRTT && q.calls.Len() < size && q.batches >= max(batches-spaced, 1) {
		wait = min(n.minRTT, n.pipe.timeout)/time.Duration(spaced) - time.Since(q.startedAt)
	}
	q.unfilled++
	q.batches++
	n.withConnection(func() {
		time.Sleep(wait)
		n.fillBatch(q).run()
	})
}

// withConnection is called with the lock held. It starts a goroutine that counts against the pool.
func (n *Node) withConnection(f func()) {
	n.inUse++
	go func() {
		defer n.release(&n.inUse)
		f()
	}()
}

// bounds returns how many batches a queue may have in flight at present, and how many calls in each.
func (n *Node) bounds(q *sendQueue) (batches, size int) {
	switch {
	case n.breaker.failures > 0:
		return 1, q.maxSize
	case n.minRTT < nearRTT && q.calls.Len() < q.maxSize:
		return min(q.maxBatches, nearBatches), nearSize
	}
	return q.maxBatches, q.maxSize
}

// fillBatch takes the calls for a batch from q. There are none if their callers have given up meanwhile.
func (n *Node) fillBatch(q *sendQueue) *batch {
	n.mu.Lock()
	defer n.mu.Unlock()
	q.unfilled, q.startedAt = q.unfilled-1, time.Now()
	b := &batch{node: n, queue: q, generation: n.breaker.generation, startTick: n.pipe.ticker.count.Load(), startedAt: q.startedAt}
	for _, size := n.bounds(q); len(b.calls) < size; {
		c, ok := q.calls.Pop()
		if !ok {
			break
		}
		c.batch, b.calls = b, append(b.calls, c)
	}
	n.startBatch(q)
	return b
}
