package pipe

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// One failure may be a lost connection, and two a hiccup. After three the breaker opens.
	failuresToOpen = 3

	// An open breaker lets a command through this often. That is rare enough for few callers
	// to wait in vain, and often enough to notice within two seconds that the server is back.
	retryEvery = time.Second

	// After many refused dials the client itself dials only once a second, and that would add up
	// to over two. So a command that failed without reaching the server is followed sooner.
	retryUnsent = retryEvery / 4

	// A server that failed and has had no command for this long has probably left its cluster.
	failureTTL = time.Minute
)

// breaker is a circuit breaker. Its node's lock guards it.
//
// Each answer or failure starts a new generation, and a failure counts only if its call began in
// the current one. So batches that fail together count once, and one that was overtaken by an
// answer does not count at all.
type breaker struct {
	generation  int64
	failures    int
	retryAt     time.Time
	cause       error // what commands fail with while the breaker is open
	timeoutHint error // what may be the reason for a timeout

	// unwritable says that the server refused a write, and has taken none since. It still
	// answers commands that only read, which must not pass for a recovery.
	unwritable bool

	failingUntil atomic.Pointer[time.Time] // nil while all is well; read without the lock
}

func (br *breaker) allow() bool {
	if br.failures < failuresToOpen {
		return true
	}
	if time.Now().Before(br.retryAt) {
		return false
	}
	br.retryAt = time.Now().Add(retryEvery)
	return true
}

func (br *breaker) recordSuccess() {
	br.generation++
	br.failures, br.timeoutHint = 0, nil
	var until *time.Time
	if br.unwritable {
		until = new(time.Now().Add(retryEvery))
	}
	br.failingUntil.Store(until)
}

func (br *breaker) recordFailure(generation int64, err error, retryAfter time.Duration) {
	if generation != br.generation {
		return
	}
	br.generation++
	br.failures, br.retryAt = min(br.failures+1, failuresToOpen), time.Now().Add(retryAfter)
	br.cause = flatten("not tried, since the last calls failed", err)
	br.failingUntil.Store(new(time.Now().Add(failureTTL)))
}

// Failing reports whether the server has failed lately and not yet recovered.
func (n *Node) Failing() bool {
	until := n.breaker.failingUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// Unreachable reports whether the breaker is open, other than for a server that only refuses writes.
func (n *Node) Unreachable() bool {
	if !n.Failing() {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.breaker.failures == failuresToOpen && !n.breaker.unwritable
}

// Answering reports whether the server has just answered some command in time. A healthy
// server's replies can be a round trip apart, and a third of the timeout allows for jitter.
func (n *Node) Answering() bool {
	return n.pipe.ticker.since(n.onTimeTick.Load()) <= min(n.rttTicks.Load()+timeoutTicks/3, timeoutTicks-1)
}

func (n *Node) timeoutError() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.breaker.timeoutHint == nil {
		return ErrTimeout
	}
	return fmt.Errorf("%w: %s", ErrTimeout, n.breaker.timeoutHint.Error())
}

// recordTimeout counts the timeout of a caller or a batch that began in the given generation.
func (n *Node) recordTimeout(generation int64) {
	err := n.timeoutError()
	n.pipe.reloadSlots()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.breaker.recordFailure(generation, err, retryEvery)
}

// recordOverdue counts a batch that has outlasted the timeout. Early in an outage it also sweeps
// the pool for dead connections, at most once a second.
func (n *Node) recordOverdue(b *batch) {
	n.recordTimeout(b.generation)
	n.mu.Lock()
	defer n.mu.Unlock()
	starts := 0 < n.breaker.failures && n.breaker.failures < failuresToOpen
	if starts && b.written.Load() != nil && time.Since(n.probes.sweptAt) >= retryEvery {
		n.probes.sweptAt = time.Now()
		n.sweep(b.name())
	}
}

// recordBatch updates the breaker when a batch has ended, on time or not, and marks the calls to
// send again.
func (n *Node) recordBatch(b *batch, onTime bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	br, answered := &n.breaker, false
	for _, c := range b.calls {
		if c.err != nil && n.shouldResend(c.err) {
			br.timeoutHint, c.err = c.err, errSendAgain
		}
		br.unwritable = br.unwritable && !c.wrote || refusesWrites(c.err)
		answered = answered || isAnswer(c.err)
	}
	if answered {
		br.recordSuccess()
		n.measure(b, onTime)
	} else if err := b.calls[0].err; !errors.Is(err, errSendAgain) {
		retryAfter := retryEvery
		if b.written.Load() == nil {
			retryAfter = retryUnsent
		}
		br.recordFailure(b.generation, err, retryAfter)
		n.pipe.reloadSlots()
	}
}

// measure updates what the node knows of its latency and its connections, from a batch that was answered.
func (n *Node) measure(b *batch, onTime bool) {
	now, written := time.Now(), *cmp.Or(b.written.Load(), &b.startedAt)
	if n.probes.tls {
		n.probes.idleSince = append(n.probes.idleSince, now)
	}
	if written.Sub(b.startedAt) > n.pipe.timeout/2 {
		n.warmUp(b.name())
	}
	if onTime {
		n.rttTicks.Store(n.pipe.ticker.since(b.startTick))
		n.onTimeTick.Store(n.pipe.ticker.count.Load())
	}
	n.slower++
	if took := now.Sub(written); took <= n.minRTT || n.slower >= recentBatches && now.Sub(n.measuredAt) > time.Second {
		n.minRTT, n.measuredAt, n.slower = took, now, 0
	}
}
