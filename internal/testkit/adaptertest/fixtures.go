package adaptertest

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// epoch is where every clock starts: 08:00 UTC on 15 January 2027.
const epoch = 1_800_000_000

// unix is the X-RateLimit-Reset for so many seconds after the epoch.
func unix(seconds int) string { return strconv.Itoa(epoch + seconds) }

// world is a store on a clock that only the test moves.
type world struct {
	*testclock.Clock
	store  *core.MemoryStore
	events record[core.Event]
}

func newWorld() *world {
	clock := testclock.New(time.Unix(epoch, 0))
	return &world{Clock: clock, store: core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})}
}

func (w *world) limiter(name string, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{
		Name: name, Limits: limits, Store: w.store,
		Observe: func(_ context.Context, e core.Event) { w.events.add(e) },
	})
}

// keys are the keys of all decisions so far.
func (w *world) keys() (keys []string) {
	for _, e := range w.events.all() {
		keys = append(keys, e.Key)
	}
	return keys
}

func perMinute(n int64) core.Limit { return core.FixedWindow(n, time.Minute) }

// frozen is a limiter named "api" whose clock stands still.
func frozen(limits ...core.Limit) *core.Limiter { return newWorld().limiter("api", limits...) }

// left is what the loopback client has left of l's first limit.
func left(t *testing.T, l *core.Limiter) int64 {
	t.Helper()
	usage, err := l.Usage(t.Context(), "127.0.0.1")
	require.NoError(t, err)
	return usage[0].Remaining
}

// record is a list that the server adds to while the test reads it.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// logs holds what its logger wrote, a line an entry.
type logs struct{ record[string] }

func (l *logs) Write(p []byte) (int, error) {
	l.add(string(p))
	return len(p), nil
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logs) text() string { return strings.Join(l.all(), "") }

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func limit(policy core.Policy) Middleware { return Middleware{Policy: policy} }

func limitWith(policy core.Policy, cfg Config) Middleware {
	return Middleware{Policy: policy, Config: &cfg}
}

// before is middleware that runs f on the way in.
func before(f func(Context)) Middleware {
	return Middleware{Func: func(c Context, next func() error) error {
		f(c)
		return next()
	}}
}

// finishing is middleware that tells when all inside it have returned, which a
// client that streams or leaves cannot see.
func finishing() (Middleware, <-chan struct{}) {
	done := make(chan struct{}, 16)
	return Middleware{Func: func(_ Context, next func() error) error {
		defer func() { done <- struct{}{} }()
		return next()
	}}, done
}

// deadline is middleware that gives a request d to finish.
func deadline(d time.Duration) Middleware {
	return Middleware{Func: func(c Context, next func() error) error {
		ctx, cancel := context.WithTimeout(c.Context(), d)
		defer cancel()
		c.SetContext(ctx)
		return next()
	}}
}

// cancelled is middleware that ends a request's context on the way in.
func cancelled() Middleware {
	return before(func(c Context) {
		ctx, cancel := context.WithCancel(c.Context())
		cancel()
		c.SetContext(ctx)
	})
}

func hello(c Context) error { return c.Reply(http.StatusOK, "hello") }

// obey answers with ?status= or returns ?error=, and by default says hello.
func obey(c Context) error {
	if status := number(c, "error"); status != 0 {
		return StatusError(status)
	}
	return c.Reply(cmp.Or(int(number(c, "status")), http.StatusOK), "hello")
}

// number is a query parameter, or 0.
func number(c Context, name string) int64 {
	n, _ := strconv.ParseInt(c.Request().Query(name), 10, 64)
	return n
}

func costInQuery(c Context) int64 { return number(c, "cost") }

func failures(status int) bool { return status >= http.StatusBadRequest }

// counted is hello, and keeps count of its calls.
func counted() (Handler, func() int) {
	var calls record[struct{}]
	return func(c Context) error {
		calls.add(struct{}{})
		return hello(c)
	}, func() int { return len(calls.all()) }
}
