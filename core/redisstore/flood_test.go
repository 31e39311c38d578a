package redisstore_test

import (
	"context"
	"fmt"
	"log/slog"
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
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// The tests stretch a distance of 5 ms and the default timeout tenfold, so that
// they hold on a busy machine. The soak uses the true figures.
const (
	far     = 50 * time.Millisecond
	stretch = time.Second
)

// site is a limiter on a server that is some way off.
type site struct {
	*core.Limiter
	server *testredis.Server
	proxy  *testredis.Proxy
	log    lockedLog
}

func newSite(t *testing.T, lag time.Duration, cfg redisstore.Config, mode core.FailureMode, limits ...core.Limit) *site {
	s := &site{server: testredis.Start(t)}
	s.proxy = testredis.NewProxy(t, s.server)
	s.proxy.Lag(lag)
	client := testredis.Closing(t, redis.NewClient(&redis.Options{Addr: s.proxy.Addr}))
	s.Limiter = core.MustNew(core.Config{Name: "api", Limits: limits, OnStoreError: mode, Store: redisstore.New(client, cfg)})
	testredis.Await(t, "the server answers", func() bool {
		_, err := s.Usage(t.Context(), "warm")
		return err == nil
	})
	return s
}

// admit is what middleware does.
func (s *site) admit(key string, cost int64) (core.Admission, error) {
	return s.Admit(context.Background(), key, cost, core.AdmitOptions{Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
}

func (s *site) scripts(t *testing.T) int {
	calls, _, err := s.server.Scripts()
	require.NoError(t, err)
	return calls
}

// flood keeps callers asking for a key until stop is called, which returns how they fared.
func (s *site) flood(t *testing.T, callers int, key string) (stop func() *tally) {
	var got tally
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				got.add(s.admit(key, 1))
			}
		})
	}
	stop = func() *tally {
		cancel()
		wg.Wait()
		return &got
	}
	t.Cleanup(func() { stop() })
	testredis.Await(t, "the flood is refused", func() bool { return got.refused.Load() > int64(20*callers) })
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

func inEveryMode(t *testing.T, test func(*testing.T, core.FailureMode)) {
	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}

func TestFloodGetsItsLimitAndHarmsNobody(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		s := newSite(t, far, redisstore.Config{Timeout: stretch}, mode, core.FixedWindow(100, time.Hour))
		stop := s.flood(t, 3000, "flooder")
		var other tally
		ask := func() {
			for i := range 5 {
				other.add(s.admit(strconv.Itoa(i), 1))
			}
		}
		ask() // during the first burst
		s.assertFromMemory(t, 5, ask)
		assert.Equal(t, "100 admitted, 0 degraded, 0 failed", stop().String())
		assert.Equal(t, "10 admitted, 0 degraded, 0 failed", other.String())
		assert.Empty(t, s.log.String())
	})
}

func TestBurstOfAUsedUpKeyIsRefused(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		s := newSite(t, far, redisstore.Config{Timeout: stretch}, mode, core.FixedWindow(10, time.Hour))
		_, err := s.admit("a", 10)
		require.NoError(t, err)
		var got tally
		together(5000, func(i int) { got.add(s.admit("a", int64(i%11))) })
		assert.Equal(t, "0 admitted, 0 degraded, 0 failed", got.String())
		assert.Less(t, s.scripts(t), 1000)
		assert.Empty(t, s.log.String())
	})
}

func TestFloodOfAQuickBucketIsRefusedAndGetsItsRate(t *testing.T) {
	s := newSite(t, far, redisstore.Config{Timeout: stretch}, core.FailOpen, core.TokenBucket(200, time.Second).WithBurst(50))
	start := time.Now()
	stop := s.flood(t, 500, "a")
	time.Sleep(time.Second)
	got := stop()
	assert.Zero(t, got.degraded.Load())
	assert.Less(t, got.failed.Load(), int64(100), "a busy machine can time out a few calls, but not the whole backlog")
	assert.LessOrEqual(t, float64(got.admitted.Load()), 50+200*time.Since(start).Seconds())
	assert.Greater(t, got.admitted.Load(), int64(150))
}

func TestMemoryAnswersAsTheServerWould(t *testing.T) {
	clock := testclock.New(time.UnixMicro(1700000000123456))
	limits := []core.Limit{core.TokenBucket(7, time.Hour), core.SlidingWindow(9, time.Minute), core.FixedWindow(50, time.Hour).Named("f")}
	s := newSite(t, time.Millisecond, redisstore.Config{Timeout: patient, Now: clock.Now}, core.FailClosed, limits...)
	twin := strict(core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}), limits...)
	same := func(a, b *core.Limiter, cost int64) core.Decision {
		want, _ := b.AllowN(t.Context(), "a", cost)
		got, err := a.AllowN(t.Context(), "a", cost)
		require.NoError(t, err)
		require.Equal(t, want, got)
		return got
	}
	same(s.Limiter, twin, 7)
	stop := s.flood(t, 16, "a")
	before := s.scripts(t)
	for i := range int64(400) {
		clock.Advance(time.Second + 7*time.Microsecond)
		same(s.Limiter, twin, i%8)
	}
	assert.Less(t, s.scripts(t)-before, 300, "the answers were not from memory")
	require.Zero(t, stop().admitted.Load())

	// The key is still flooding.
	smaller, _ := s.Plan(core.TokenBucket(3, time.Hour))
	smallerTwin, _ := twin.Plan(core.TokenBucket(3, time.Hour))
	same(smaller, smallerTwin, 2)
	faster, _ := s.Plan(core.TokenBucket(8, time.Hour))
	fasterTwin, _ := twin.Plan(core.TokenBucket(8, time.Hour))
	same(faster, fasterTwin, 5)
	clock.Advance(same(s.Limiter, twin, 2).RetryAfter - time.Microsecond)
	assert.False(t, same(s.Limiter, twin, 2).Allowed)
	clock.Advance(time.Microsecond)
	assert.True(t, same(s.Limiter, twin, 2).Allowed)
}

func TestGivingBackReachesAFloodingKey(t *testing.T) {
	s := newSite(t, time.Millisecond, redisstore.Config{Timeout: patient}, core.FailClosed, core.FixedWindow(10, time.Hour))
	for name, giveBack := range map[string]func(*core.Ticket) error{
		"reset":  func(ticket *core.Ticket) error { return s.Reset(t.Context(), ticket.Key()) },
		"refund": func(ticket *core.Ticket) error { return ticket.Settle(t.Context(), 0) },
	} {
		ticket, err := s.Reserve(t.Context(), name, 10)
		require.NoError(t, err)
		s.flood(t, 16, name)()
		require.NoError(t, giveBack(ticket))
		assert.True(t, allow(t, s.Limiter, name).Allowed, "a %s on this replica applies at once", name)
	}
}

func TestResetOnAnotherReplica(t *testing.T) {
	stopped := testclock.New(time.Now())
	s := newSite(t, time.Millisecond, redisstore.Config{Timeout: patient, Now: stopped.Now}, core.FailClosed, core.FixedWindow(10, time.Hour))
	other := strict(open(s.server.Client(t)), core.FixedWindow(10, time.Hour))

	for range 60 {
		allow(t, s.Limiter, "one at a time")
	}
	require.NoError(t, other.Reset(t.Context(), "one at a time"))
	assert.True(t, allow(t, s.Limiter, "one at a time").Allowed, "it reaches a key that is not flooding at once")

	stop := s.flood(t, 16, "flooder")
	require.NoError(t, other.Reset(t.Context(), "flooder"))
	testredis.Await(t, "it reaches a flooding key, though the clock is stopped", func() bool {
		usage, err := other.Usage(t.Context(), "flooder")
		return err == nil && usage[0].Remaining == 0
	})
	assert.EqualValues(t, 20, stop().admitted.Load())
}

func TestFloodingKeyStaysRefusedThroughAnOutage(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		clock := testclock.New(time.Now())
		s := newSite(t, time.Millisecond, redisstore.Config{Timeout: brisk, Now: clock.Now}, mode, core.FixedWindow(10, time.Hour))
		stop := s.flood(t, 16, "a")
		s.server.Kill()
		testredis.Await(t, "the breaker is open", func() bool {
			_, err := s.Usage(t.Context(), "b")
			return strings.Contains(err.Error(), "not tried")
		})
		assert.Equal(t, "10 admitted, 0 degraded, 0 failed", stop().String())

		time.Sleep(300 * time.Millisecond)
		a, err := s.admit("a", 1)
		require.NoError(t, err)
		assert.Equal(t, core.Decision{RetryAfter: time.Hour, Name: "1h", Limit: 10, ResetAfter: time.Hour}, a.Decision, "even after its calls die down")
		clock.Advance(time.Hour)
		a, err = s.admit("a", 1)
		assert.True(t, err != nil || a.Degraded, "once its wait is over, the mode decides")
	})
}

func TestLateRepliesTeachWhoIsFlooding(t *testing.T) {
	s := newSite(t, 0, redisstore.Config{Timeout: brisk}, core.FailOpen, core.FixedWindow(10, time.Hour))
	_, err := s.admit("a", 10)
	require.NoError(t, err)
	s.proxy.Lag(20 * time.Millisecond)
	together(64, func(i int) { _, _ = s.admit(strconv.Itoa(i), 1) }) // opens connections
	s.proxy.Lag(brisk + 50*time.Millisecond)
	assert.Positive(t, s.flood(t, 64, "a")().refused.Load(), "though no caller ever got a reply")
}

func TestPauseOfThisProcessAdmitsNobody(t *testing.T) {
	s := newSite(t, time.Millisecond, redisstore.Config{}, core.FailLocal, core.FixedWindow(10, time.Hour))
	other := strict(open(s.server.Client(t)), core.FixedWindow(10, time.Hour))
	_, err := other.AllowN(t.Context(), "a", 10)
	require.NoError(t, err)
	s.flood(t, 64, "a")()
	stop := s.flood(t, 64, "a")
	pause(t, 300*time.Millisecond)
	time.Sleep(200 * time.Millisecond)
	assert.Equal(t, "0 admitted, 0 degraded, 0 failed", stop().String())
}

func TestPauseOfThisProcessIsNoOutage(t *testing.T) {
	s := newSite(t, 4*far, redisstore.Config{Timeout: stretch}, core.FailClosed, core.FixedWindow(10, time.Hour))
	var got tally
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() { got.add(s.admit(strconv.Itoa(i), 1)) })
	}
	pause(t, stretch+200*time.Millisecond)
	wg.Wait()
	got.add(s.admit("afterwards", 1))
	assert.Equal(t, "17 admitted, 0 degraded, 0 failed", got.String())
}

// pause stops this process. A test that does so cannot be parallel.
func pause(t *testing.T, d time.Duration) {
	script := fmt.Sprintf("kill -STOP %d; sleep %f; kill -CONT %[1]d", os.Getpid(), d.Seconds())
	require.NoError(t, exec.Command("sh", "-c", script).Run())
}

func TestBacklogBeyondTheTimeoutAdmitsNobody(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode core.FailureMode) {
		s := newSite(t, 3*far, redisstore.Config{Timeout: stretch}, mode, core.FixedWindow(1e6, time.Hour))
		var got, other tally
		together(4001, func(i int) {
			if i < 4000 {
				got.add(s.admit("busy", 1))
				return
			}
			time.Sleep(far)
			other.add(s.admit("other", 1))
		})
		assert.Zero(t, got.degraded.Load())
		assert.Positive(t, got.failed.Load(), "the backlog was meant to outlast the timeout")
		assert.Greater(t, got.admitted.Load(), int64(256))
		assert.Equal(t, "1 admitted, 0 degraded, 0 failed", other.String())
		assert.Empty(t, s.log.String())
	})
}

func TestUsageCallsDoNotKeepAFloodingKeysDecisionsOut(t *testing.T) {
	s := newSite(t, far, redisstore.Config{Timeout: stretch}, core.FailOpen, core.TokenBucket(5, time.Second))
	stop := s.flood(t, 16, "a")
	together(12, func(i int) {
		time.Sleep(time.Duration(i) * far / 12)
		for start := time.Now(); time.Since(start) < 2*stretch; {
			_, _ = s.Usage(t.Context(), "a")
		}
	})
	got := stop()
	assert.Zero(t, got.failed.Load())
	assert.Greater(t, got.admitted.Load(), int64(10))
}

func TestPauseOfThisProcessGivesALoneCallerNothing(t *testing.T) {
	server := testredis.Start(t)
	l := core.MustNew(core.Config{
		Name: "api", Limits: []core.Limit{core.FixedWindow(10, time.Hour)}, Store: redisstore.New(server.Client(t), redisstore.Config{}),
	})
	_, err := strict(open(server.Client(t)), core.FixedWindow(10, time.Hour)).AllowN(t.Context(), "a", 10)
	require.NoError(t, err)
	var stop atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stop.Load() {
			if d, _ := l.Allow(t.Context(), "a"); !assert.False(t, d.Allowed) {
				return
			}
		}
	})
	for range 6 {
		time.Sleep(30 * time.Millisecond)
		pause(t, 200*time.Millisecond)
	}
	stop.Store(true)
	wg.Wait()
}
