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
	failureMemory = time.Minute
)

// health is a circuit breaker. Its lane's lock guards it.
//
// Each answer or failure ends a round, and only a failure that began in the present round
// counts. So trips that fail together count once, and one that was overtaken by an answer
// does not count at all.
type health struct {
	round    int64
	failures int
	retryAt  time.Time
	cause    error // what commands fail with while the breaker is open
	clue     error // what may be the reason for a timeout

	// unwritable says that the server refused a write, and has taken none since. It still
	// answers commands that only read, which must not pass for a recovery.
	unwritable bool

	failingUntil atomic.Pointer[time.Time] // nil while all is well; read without the lock
}

func (h *health) admits() bool {
	if h.failures < failuresToOpen {
		return true
	}
	if time.Now().Before(h.retryAt) {
		return false
	}
	h.retryAt = time.Now().Add(retryEvery)
	return true
}

func (h *health) noteAnswer() {
	h.round++
	h.failures, h.clue = 0, nil
	var until *time.Time
	if h.unwritable {
		until = new(time.Now().Add(retryEvery))
	}
	h.failingUntil.Store(until)
}

func (h *health) noteFailure(round int64, err error, retryAfter time.Duration) {
	if round != h.round {
		return
	}
	h.round++
	h.failures, h.retryAt = min(h.failures+1, failuresToOpen), time.Now().Add(retryAfter)
	h.cause = quote("not tried, since the last calls failed", err)
	h.failingUntil.Store(new(time.Now().Add(failureMemory)))
}

// Failing reports whether the server's last news was bad.
func (l *Lane) Failing() bool {
	until := l.health.failingUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// Answering reports whether the server has just answered some command in time. A healthy
// server's replies can be a round trip apart, and a third of the timeout allows for jitter.
func (l *Lane) Answering() bool {
	return l.pipe.beats.since(l.punctual.Load()) <= min(l.tripBeats.Load()+patience/3, patience-1)
}

func (l *Lane) timeoutError() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.health.clue == nil {
		return ErrTimeout
	}
	return fmt.Errorf("%w: %s", ErrTimeout, l.health.clue.Error())
}

// noteTimeout is for a caller or a trip that began in the given round.
func (l *Lane) noteTimeout(round int64) {
	err := l.timeoutError()
	l.pipe.lookForFailover()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.health.noteFailure(round, err, retryEvery)
}

// noteOverdue is for a trip that has outlasted the timeout. It sweeps early in an outage, and at most once a second.
func (l *Lane) noteOverdue(t *trip) {
	l.noteTimeout(t.round)
	l.mu.Lock()
	defer l.mu.Unlock()
	starts := 0 < l.health.failures && l.health.failures < failuresToOpen
	if starts && t.written.Load() != nil && time.Since(l.probes.sweptAt) >= retryEvery {
		l.probes.sweptAt = time.Now()
		l.sweep(t.name())
	}
}

// noteTrip learns from a trip that has ended, whether on time or not, and marks the calls to send again.
func (l *Lane) noteTrip(t *trip, punctual bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h, answered := &l.health, false
	for _, c := range t.calls {
		if c.err != nil && l.canDoBetter(c.err) {
			h.clue, c.err = c.err, errSendAgain
		}
		h.unwritable = h.unwritable && !c.wrote || refusesWrites(c.err)
		answered = answered || isAnswer(c.err)
	}
	if answered {
		h.noteAnswer()
		l.measure(t, punctual)
	} else if err := t.calls[0].err; !errors.Is(err, errSendAgain) {
		retryAfter := retryEvery
		if t.written.Load() == nil {
			retryAfter = retryUnsent
		}
		h.noteFailure(t.round, err, retryAfter)
		l.pipe.lookForFailover()
	}
}

// measure learns from how long a trip took that was answered.
func (l *Lane) measure(t *trip, punctual bool) {
	now, written := time.Now(), *cmp.Or(t.written.Load(), &t.departed)
	if l.probes.tls {
		l.probes.putBack = append(l.probes.putBack, now)
	}
	if written.Sub(t.departed) > l.pipe.timeout/2 {
		l.warmUp(t.name())
	}
	if punctual {
		l.tripBeats.Store(l.pipe.beats.since(t.began))
		l.punctual.Store(l.pipe.beats.count.Load())
	}
	l.slower++
	if took := now.Sub(written); took <= l.distance || l.slower >= recentTrips && now.Sub(l.measured) > time.Second {
		l.distance, l.measured, l.slower = took, now, 0
	}
}
