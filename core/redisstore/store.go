package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/algorithm"
	"github.com/sluice/sluice/core/redisstore/internal/clients"
	"github.com/sluice/sluice/core/redisstore/internal/pipe"
)

// defaultTimeout is long enough for a server 60 ms away, and short enough to add to a request.
const defaultTimeout = 100 * time.Millisecond

// Config configures a [Store]. The zero value is ready to use.
type Config struct {
	// Prefix begins the name of every Redis key. Braces in it become
	// parentheses, since they would decide a cluster's slots. Default: "sluice".
	Prefix string

	// Timeout bounds how long one call waits for the server, whatever the client's
	// options. Time in which this process is too busy to read a reply, or is paused,
	// does not count. Default: 100 ms.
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
	prefix  string
	now     func() time.Time
	script  string // its source
	hash    string // the server's name for it
	clients *clients.Table
	pipe    *pipe.Pipe

	censuses sync.Map // a *census for each limiter's name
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
	script := assemble()
	return &Store{
		prefix:  strings.NewReplacer("{", "(", "}", ")").Replace(cmp.Or(cfg.Prefix, "sluice")),
		now:     cfg.Now,
		script:  script,
		hash:    redis.NewScript(script).Hash(),
		clients: clients.NewTable(),
		pipe:    pipe.New(client, cmp.Or(cfg.Timeout, defaultTimeout)),
	}
}

// Take implements [core.Store].
func (s *Store) Take(ctx context.Context, step core.Step) (core.Result, error) {
	req, err := s.newRequest(take, &step)
	if err != nil {
		return core.Result{}, err
	}
	result, err := s.decide(ctx, &req)
	result.Replicas = s.replicasOf(step.Limiter) // afterwards, so that a first decision has the open connection to itself
	return result, err
}

func (s *Store) decide(ctx context.Context, req *request) (core.Result, error) {
	cached := s.checkDenyCache(req)
	if cached.isFinal() {
		// A caller that asks in a loop would otherwise never block, and would keep
		// the processor from the goroutines that carry other keys' calls.
		runtime.Gosched()
		return cached.refusal, nil
	}
	return s.decideOnServer(ctx, req, &cached.headroom)
}

// decideOnServer is a function of its own so that a flood's refusals need no stack for its copy of the
// request. Each may come on a new goroutine, and growing that costs more than the refusal.
func (s *Store) decideOnServer(ctx context.Context, req *request, headroom *clients.Headroom) (core.Result, error) {
	result, err := s.send(ctx, *req, headroom)
	if err != nil {
		if cached := s.checkDenyCache(req); cached.refuses {
			return cached.refusal, nil
		}
	}
	return result, err
}

// Adjust implements [core.Store].
func (s *Store) Adjust(ctx context.Context, step core.Step) (core.Result, error) {
	return s.do(ctx, adjust, &step)
}

// Peek implements [core.Store].
func (s *Store) Peek(ctx context.Context, step core.Step) (core.Result, error) {
	return s.do(ctx, peek, &step)
}

// Reset implements [core.Store].
func (s *Store) Reset(ctx context.Context, step core.Step) error {
	_, err := s.do(ctx, reset, &step)
	return err
}

// Block implements [core.Store].
func (s *Store) Block(ctx context.Context, step core.Step) (core.Result, error) {
	step.Charges, step.Block = nil, min(step.Block, algorithm.MaxPeriod)
	return s.do(ctx, block, &step)
}

// do carries out a step that is no decision, which only the server can.
func (s *Store) do(ctx context.Context, v verb, step *core.Step) (core.Result, error) {
	req, err := s.newRequest(v, step)
	if err != nil {
		return core.Result{}, err
	}
	return s.send(ctx, req, nil)
}
