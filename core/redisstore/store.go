// Package redisstore keeps counters in Redis or Valkey, so that all replicas of
// a service share one budget:
//
//	limiter := core.MustNew(core.Config{
//		Name:     "api",
//		Limits:   []core.Limit{core.TokenBucket(100, time.Minute)},
//		Store:    redisstore.New(client, redisstore.Config{}),
//		Replicas: 3, // while Redis is down, each admits a third
//	})
//
// It makes the same decisions as the memory store, each in one atomic script on
// the server's clock, through a single server, Sentinel, Cluster or Ring.
// Redis holds a SHA-256 digest of each key and member, never their text.
//
// A call takes one round trip, and returns within [Config.Timeout] whatever the
// client's options. A key that floods the service is refused from this process's
// memory, so that it cannot hold up other keys. While a server fails,
// [core.Config.OnStoreError] says who decides. A script that may have run is
// never sent again, so a decision that timed out may still have been counted,
// but never twice.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
)

const defaultTimeout = 100 * time.Millisecond

// Config configures a [Store]. The zero value is ready to use.
type Config struct {
	// Prefix begins the name of every Redis key. Braces in it become
	// parentheses, since they would decide a cluster's slots. Default: "sluice".
	Prefix string

	// Timeout bounds one call, whatever the client's options. Default: 100 ms.
	Timeout time.Duration

	// Now replaces the server's TIME, for tests and for servers that refuse
	// TIME in scripts. All replicas' clocks must then agree. It must be safe
	// to call from any goroutine, and give a time from 1970 to 2149.
	Now func() time.Time
}

// Store is a [core.Store] on Redis. It is safe for concurrent use. Limiters that
// share one also share its round trips, and what it knows of an outage. There is
// nothing to close but the client.
type Store struct {
	// A step goes through these in order:
	floods *floods // refuses a flooding key without asking
	gates  *gates  // makes a key's surplus calls wait behind its others
	router *router // finds the lane of the key's server, which carries the call

	prefix  string
	timeout time.Duration
	now     func() time.Time
}

// New returns a store that works through client. It does not connect, so a
// service can start while Redis is down. It panics on a nil client or a
// negative Timeout.
func New(client redis.UniversalClient, cfg Config) *Store {
	if client == nil {
		panic(errors.New("sluice: redisstore.New needs a client"))
	}
	if cfg.Timeout < 0 {
		panic(fmt.Errorf("sluice: redisstore.Config.Timeout is %v, but cannot be negative", cfg.Timeout))
	}
	s := &Store{
		prefix:  strings.NewReplacer("{", "(", "}", ")").Replace(cmp.Or(cfg.Prefix, "sluice")),
		timeout: cmp.Or(cfg.Timeout, defaultTimeout),
		now:     cfg.Now,
	}
	s.router = newRouter(client, s.timeout, s.receive)
	s.floods = newFloods()
	s.gates = newGates(s.timeout)
	return s
}

// request is a step, as its caller holds it.
type request struct {
	verb     verb
	step     core.Step
	id       identity
	now      int64 // from readClock
	patience patience
}

func (s *Store) newRequest(ctx context.Context, v verb, step core.Step) (request, error) {
	now, err := readClock(s.now)
	return request{v, step, s.floods.identify(&step), now, patience{ctx: ctx, start: time.Now(), timeout: s.timeout}}, err
}

// Extended implements [core.ExtendedStore].
func (s *Store) Extended() core.Store { return s }

// Take implements [core.Store].
func (s *Store) Take(ctx context.Context, step core.Step) (core.Result, error) {
	req, err := s.newRequest(ctx, take, step)
	if err != nil {
		return core.Result{}, notRun(err)
	}
	known := s.floods.recall(&req)
	if known.isAnswer() {
		// A caller that asks in a loop would otherwise never block, and would keep
		// the processor from the goroutines that carry other keys' calls.
		runtime.Gosched()
		return known.refusal, nil
	}
	result, err := s.takeInTurn(&req, known.window)
	if err != nil {
		if known = s.floods.recall(&req); known.refuses {
			return known.refusal, nil
		}
	}
	return result, err
}

// takeInTurn asks the server once the key has fewer than window calls under way.
func (s *Store) takeInTurn(req *request, window int) (core.Result, error) {
	defer req.patience.stop()
	place := s.gates.enter(req.id, window, req.patience.start)
	defer place.leave()
	if place.turn != nil {
		if err := req.patience.await(place.turn); err != nil {
			lane := s.router.lane(redisKeys(s.prefix, take, &req.step)[0])
			return core.Result{}, lane.blameBacklog(notRun(err), req.patience.start)
		}
		known := s.floods.recall(req)
		if known.isAnswer() {
			return known.refusal, nil
		}
		place.resize(known.window)
	}
	return s.ask(req, place)
}

// Adjust implements [core.Store].
func (s *Store) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	return s.do(ctx, adjust, step)
}

// Peek implements [core.Store].
func (s *Store) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	return s.do(ctx, peek, step)
}

// Reset implements [core.Store].
func (s *Store) Reset(ctx context.Context, step core.Step) error {
	s.floods.forget(s.floods.identify(&step), step.Member != "") // even if the server is down
	_, err := s.do(ctx, reset, step)
	return err
}

// do carries out a step that is no decision, and so does not wait for its turn.
func (s *Store) do(ctx context.Context, v verb, step core.Step) (core.Result, error) {
	req, err := s.newRequest(ctx, v, step)
	if err != nil {
		return core.Result{}, notRun(err)
	}
	defer req.patience.stop()
	place := s.gates.pass(req.id)
	defer place.leave()
	return s.ask(&req, place)
}

// ask sends a request to its server, and waits for the reply.
func (s *Store) ask(req *request, place *place) (core.Result, error) {
	c, err := newCall(s.prefix, req)
	if err != nil {
		return core.Result{}, notRun(err)
	}
	c.amongOthers = place.amongOthers
	lane := s.router.lane(c.keys[0])
	if err = lane.carry(&req.patience, c, place.crowded); isMigrating(err) {
		c, err = s.retryMigrating(req, lane, place)
	}
	switch {
	case err == nil:
		c.result.Impaired = s.router.impaired()
		return c.result, nil
	case req.verb == take && place.hasMetCrowd():
		err = lane.blameBacklog(err, c.start)
	}
	return core.Result{}, err
}

// receive works out a call's result from the script's reply. It runs even if the
// caller has given up, since a flood's first burst may get only late replies.
func (s *Store) receive(c *call, reply string, at time.Time) error {
	if c.verb == reset {
		s.floods.forget(c.id, c.named)
		return nil
	}
	state, err := unpackReply(reply, c.rates)
	if err != nil {
		return err
	}
	c.result = state.replay(c)
	s.floods.learn(c, &state, at)
	return nil
}
