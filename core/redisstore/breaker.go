package redisstore

import (
	"fmt"
	"time"
)

const (
	failuresToOpen = 3
	probeEvery     = time.Second

	// A server that failed and has had no call for this long has probably left
	// its cluster.
	failureMemory = time.Minute
)

// breaker stops calls from waiting for a server that keeps failing. Its lane
// guards it.
type breaker struct {
	failures int // trips in a row
	last     error
	tried    time.Time // the last trip or probe
}

// admit returns an error for a call that should fail at once.
func (b *breaker) admit() error {
	if b.failures < failuresToOpen {
		return nil
	}
	if time.Since(b.tried) < probeEvery {
		return b.last
	}
	b.tried = time.Now()
	return nil
}

func (b *breaker) record(err error) {
	if err == nil {
		*b = breaker{tried: time.Now()}
		return
	}
	b.failures = min(b.failures+1, failuresToOpen)
	b.last, b.tried = fmt.Errorf("not tried, since the last calls failed: %s", err.Error()), time.Now()
}

// warm reports whether the client is likely to have a working connection.
func (b *breaker) warm() bool { return b.failures == 0 && time.Since(b.tried) < probeEvery }

func (b *breaker) failing() bool { return b.failures > 0 && time.Since(b.tried) < failureMemory }
