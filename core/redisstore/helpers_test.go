package redisstore_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/sleep"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const (
	ms      = time.Millisecond
	timeout = 100 * ms // the default

	// On a real server, a test that expects an answer has a long timeout, so that a busy machine
	// cannot fail it. One that expects none has a short one. The client's own timeouts are 5 s.
	longTimeout  = 20 * time.Second
	shortTimeout = 250 * ms
)

// TestMain runs more tests at once than there are processors, since most wait for servers.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// inOwnProcess runs a test in a process that has no other, so that it can load or stop that
// process, count its goroutines, or time it.
func inOwnProcess(t *testing.T, test func(*testing.T)) {
	if os.Getenv("SLUICE_ONLY_TEST") == t.Name() {
		test(t)
		return
	}
	if _, err := testredis.Program(); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "SLUICE_ONLY_TEST="+t.Name())
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
}

// strict is a limiter that does not hide its store's failures.
func strict(store core.Store, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Name: "api", Limits: limits, Store: store, OnStoreError: core.FailClosed})
}

func open(client redis.UniversalClient) *redisstore.Store {
	return redisstore.New(client, redisstore.Config{Timeout: longTimeout})
}

// hourly sends no commands but those of its own calls.
func hourly(client redis.UniversalClient, timeout time.Duration) *core.Limiter {
	return strict(redisstore.New(client, redisstore.Config{Timeout: timeout}).Uncounted("api"), core.FixedWindow(1000, time.Hour))
}

func allow(t *testing.T, l *core.Limiter, key string) core.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key)
	require.NoError(t, err)
	return d
}

// allowInGoroutine is allow for a goroutine other than the test's.
func allowInGoroutine(t *testing.T, l *core.Limiter, key string) core.Decision {
	d, err := l.Allow(t.Context(), key)
	assert.NoError(t, err)
	return d
}

// service is a limiter that is used as middleware uses it.
type service struct {
	*core.Limiter
	store  *redisstore.Store
	log    *lockedLog
	logger *slog.Logger
	stats  *atomic.Pointer[func() core.FallbackStats] // set by the first decision under FailLocal

	// A caller in a flood sleeps this long for each of the flood's callers. In a bubble, it
	// would otherwise keep the clock from moving.
	pace time.Duration

	randomMembers bool // each call names a new member
}

func newService(client redis.UniversalClient, cfg redisstore.Config, mode core.FailureMode, limits ...core.Limit) *service {
	s := &service{store: redisstore.New(client, cfg), log: &lockedLog{}, stats: new(atomic.Pointer[func() core.FallbackStats])}
	s.logger = slog.New(slog.NewTextHandler(s.log, nil))
	s.Limiter = core.MustNew(core.Config{Name: "api", Limits: limits, OnStoreError: mode, Store: s.store, Observe: func(_ context.Context, e core.Event) {
		if stats := e.NewFallback(); stats != nil {
			s.stats.Store(&stats)
		}
	}})
	return s
}

// warm opens a connection, as a check at start-up would.
func (s *service) warm(t *testing.T) *service {
	testredis.Await(t, "the server answers", func() bool {
		_, err := s.Usage(t.Context(), "warm")
		return err == nil
	})
	return s
}

// on returns the service with another limiter of the same store.
func (s service) on(l *core.Limiter) *service {
	s.Limiter = l
	return &s
}

func (s *service) as(member string) *service { return s.on(s.Member(member)) }

func (s service) withRandomMembers() *service {
	s.randomMembers = true
	return &s
}

func (s *service) plan(t *testing.T, limits ...core.Limit) *service {
	plan, err := s.Plan(limits...)
	require.NoError(t, err)
	return s.on(plan)
}

func (s *service) admit(key string, cost int64) (core.Admission, error) {
	l := s.Limiter
	if s.randomMembers {
		l = l.Member(strconv.FormatUint(rand.Uint64(), 36))
	}
	return l.Admit(context.Background(), key, cost, core.AdmitOptions{Logger: s.logger})
}

// spend requires a request to be admitted by the server.
func (s *service) spend(t *testing.T, key string, cost int64) *core.Ticket {
	t.Helper()
	ticket, err := s.Reserve(t.Context(), key, cost)
	require.NoError(t, err)
	require.True(t, ticket.Decision().Allowed && !ticket.Decision().Degraded, "%+v", ticket.Decision())
	return ticket
}

// used returns what the server has counted of a key under one of the service's limits.
func (s *service) used(t *testing.T, key string, limit int) int64 {
	t.Helper()
	usage, err := s.Usage(t.Context(), key)
	require.NoError(t, err)
	return usage[limit].Used
}

// flood keeps callers asking for a key until stop is called, which returns how they fared.
// It returns once each could have been refused twice, and the flood is known for one.
func (s *service) flood(t *testing.T, callers int, key string) (stop func() *tally) {
	var got tally
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			// The first calls come as one burst, and the others evenly.
			for gap := i + 1; ctx.Err() == nil; gap = callers {
				got.add(s.admit(key, 1))
				_ = sleep.For(ctx, s.pace*time.Duration(gap))
			}
		})
	}
	stop = func() *tally {
		cancel()
		wg.Wait()
		return &got
	}
	t.Cleanup(func() { stop() })
	testredis.Await(t, "the flood is refused", func() bool { return got.refused.Load() > int64(2*callers+100) })
	return stop
}

type tally struct{ admitted, refused, degraded, failed atomic.Int64 }

func (t *tally) add(a core.Admission, err error) {
	switch {
	case err != nil:
		t.failed.Add(1)
	case a.Degraded:
		t.degraded.Add(1)
	case a.Allowed:
		t.admitted.Add(1)
	default:
		t.refused.Add(1)
	}
}

func (t *tally) String() string {
	return fmt.Sprintf("%d admitted, %d degraded, %d failed", t.admitted.Load(), t.degraded.Load(), t.failed.Load())
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

// simulation is a test in a synctest bubble, where a stand-in keeps the server's timing.
type simulation struct {
	*testredis.StandIn
	t    *testing.T
	mode core.FailureMode
}

// simulate runs a test on a server that is lag away. Its services fail in the given mode.
func simulate(t *testing.T, lag time.Duration, mode core.FailureMode, test func(*testing.T, simulation)) {
	t.Parallel()
	testredis.InBubble(t, func(t *testing.T, sim *testredis.StandIn) {
		sim.Lag(lag)
		test(t, simulation{sim, t, mode})
	})
}

func simulateEveryMode(t *testing.T, lag time.Duration, test func(*testing.T, simulation)) {
	t.Parallel()
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		t.Run(mode.String(), func(t *testing.T) { simulate(t, lag, mode, test) })
	}
}

// service starts a replica with the default configuration.
func (sim simulation) service(limits ...core.Limit) *service {
	return sim.serviceWith(redisstore.Config{}, limits...)
}

func (sim simulation) serviceWith(cfg redisstore.Config, limits ...core.Limit) *service {
	s := newService(sim.Client(sim.t, 20), cfg, sim.mode, limits...)
	s.pace = ms / 2
	return s.warm(sim.t)
}

// assertFromDenyCache checks that while work runs, a flood costs only a script each 100 ms.
func (sim simulation) assertFromDenyCache(scriptsOfWork int, work func()) {
	sim.t.Helper()
	before, start := sim.Scripts(), time.Now()
	work()
	assert.LessOrEqual(sim.t, sim.Scripts()-before, scriptsOfWork+2+int(time.Since(start)/(100*ms)), "one script each 100 ms")
}

// openBreaker needs a server that is down.
func (s *service) openBreaker(t *testing.T) {
	testredis.Await(t, "the breaker is open", func() bool {
		_, err := s.Usage(t.Context(), "nobody")
		return strings.Contains(err.Error(), "not tried")
	})
}
