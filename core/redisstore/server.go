package redisstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server may close a connection that has been idle this long. Redis's own
// timeout is at least a second.
const idleRisk = 900 * time.Millisecond

// server makes trips to one server, and makes up for what the client does not
// tell about its connections.
type server struct {
	script   *script
	timeout  time.Duration
	node     *redis.Client // the client of this server alone; nil if it is unknown
	poolSize int

	canBePunctual bool                                          // see lane.goAlone
	before        func(context.Context, []*call) (after func()) // wraps each trip; may be nil

	warmUp sync.Once

	mu        sync.Mutex
	idleSince []time.Time // for TLS: a guess at the pool's connections, the next to be used last
	roundTrip time.Duration
}

func newServer(script *script, node *redis.Client, timeout time.Duration) *server {
	s := &server{script: script, timeout: timeout, node: node, poolSize: math.MaxInt32}
	if node != nil {
		s.poolSize = node.Options().PoolSize
		s.canBePunctual = script.client == node && canBePunctual(node.Options())
	}
	return s
}

// send makes one trip, and gives each call its result or error.
func (s *server) send(ctx context.Context, batch []*call) {
	if s.before != nil {
		defer s.before(ctx, batch)()
	}
	if s.node == nil {
		s.script.run(ctx, s.script.client, batch)
		return
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer time.AfterFunc(s.timeout/2, func() { s.findDelay(ctx, batch, fail) }).Stop()
	if s.node.Options().TLSConfig != nil {
		defer s.checkIdle(ctx)()
	}
	s.script.run(ctx, s.script.client, batch)

	if cause, ok := errors.AsType[dialError](context.Cause(ctx)); ok {
		for _, c := range batch {
			if c.err != nil && c.state.Load() != written {
				c.err = notRun(cause)
			}
		}
	} else if failureOf(batch) == nil {
		s.warmUp.Do(func() {}) // connections open in time, so no warm-up is needed
	}
}

// dialError is only the text of a failure to connect, which may wrap a deadline
// that is not the caller's.
type dialError struct{ text string }

func (e dialError) Error() string { return "redis: " + e.text }

// findDelay looks into a trip that has used half its time. If it still has no
// connection, the client may be retrying a dial that was refused, and would say
// so only when the callers have gone. So this dials once itself.
func (s *server) findDelay(ctx context.Context, batch []*call, fail context.CancelCauseFunc) {
	if slices.ContainsFunc(batch, func(c *call) bool { return c.state.Load() == written }) {
		return
	}
	opts := s.node.Options()
	conn, err := opts.Dialer(ctx, opts.Network, opts.Addr)
	if err != nil {
		if ctx.Err() == nil {
			fail(dialError{fmt.Sprint(err)})
		}
		return
	}
	_ = conn.Close()

	// The server is up, but far away: a new connection takes several round trips.
	// The first time, all are opened together, so that later bursts need none.
	s.warmUp.Do(func() {
		for range min(calmTrips+crowdedTrips, s.poolSize) - 1 {
			go func() {
				ctx, cancel := context.WithTimeout(context.Background(), overtime)
				defer cancel()
				_ = s.ping(ctx) // a failure shows in the next trip
			}()
		}
	})
}

// checkIdle readies a trip over TLS, and returns what to call after it. The client
// notices that the server has closed an idle connection, but not under TLS, and a
// script that fails on such a connection cannot safely be sent again. A PING can.
// It is left out where a new connection would not be ready in time anyway.
func (s *server) checkIdle(ctx context.Context) (after func()) {
	s.mu.Lock()
	fresh := false
	if last := len(s.idleSince) - 1; last >= 0 {
		fresh, s.idleSince = time.Since(s.idleSince[last]) < idleRisk, s.idleSince[:last]
	}
	near := s.roundTrip < s.timeout/4
	s.mu.Unlock()

	if !fresh && near {
		for range s.poolSize { // each failure takes one closed connection out of the pool
			if !isClosedConnection(s.ping(ctx)) {
				break
			}
		}
	}
	start := time.Now()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idleSince = append(s.idleSince, time.Now())
		if took := time.Since(start); s.roundTrip == 0 || took < s.roundTrip {
			s.roundTrip = took
		}
	}
}

// ping goes as a pipeline, since newer clients keep a pool for those.
func (s *server) ping(ctx context.Context) error {
	pipe := s.node.Pipeline()
	_ = pipe.Process(ctx, once{redis.NewCmd(ctx, "ping")}) // this only queues it
	_, err := pipe.Exec(ctx)
	return err
}

func isClosedConnection(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
