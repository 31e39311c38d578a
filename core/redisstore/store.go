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
// Redis holds a SHA-256 digest of each key, never the key.
//
// A call returns within [Config.Timeout], whatever the client's options. After
// three failures in a row, calls to that server fail at once, but for one probe
// a second; [core.Config.OnStoreError] says who decides meanwhile. A script that
// may have run is never sent again, so a decision that timed out may still have
// been counted, but never twice.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	prefix string
	now    func() time.Time
	router *router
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
	return &Store{
		prefix: strings.NewReplacer("{", "(", "}", ")").Replace(cmp.Or(cfg.Prefix, "sluice")),
		now:    cfg.Now,
		router: newRouter(client, cmp.Or(cfg.Timeout, defaultTimeout)),
	}
}

// Take implements [core.Store].
func (s *Store) Take(ctx context.Context, step core.Step) (core.Result, error) {
	return s.do(ctx, take, step)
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
	_, err := s.do(ctx, reset, step)
	return err
}

func (s *Store) do(ctx context.Context, v verb, step core.Step) (core.Result, error) {
	packed, err := packStep(v, step, s.now)
	if err != nil {
		return core.Result{}, notRun(err)
	}
	keys := counterKeys(s.prefix, step)
	lane := s.router.lane(keys[0])
	reply, err := lane.do(ctx, keys, packed)
	if err != nil {
		if refusesWrites(err) {
			lane.unwritable.Store(true)
		}
		return core.Result{}, err
	}
	result, err := unpackResult(reply, len(keys))
	if slices.ContainsFunc(result.Outcomes, func(o core.Outcome) bool { return o.Charged > 0 }) {
		lane.unwritable.Store(false)
	}
	result.Impaired = s.router.impaired()
	return result, err
}

// notRun marks the error of a step that certainly changed nothing.
func notRun(err error) error { return fmt.Errorf("%w: %w", core.ErrUnavailable, err) }
