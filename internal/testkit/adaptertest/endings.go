package adaptertest

import (
	"bufio"
	"context"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// holder is a policy under which two requests of the loopback client can run at once.
type holder struct {
	policy core.Policy
	held   func() int
}

func gateHolder(t *testing.T) holder {
	gate := core.MustNewGate(core.GateConfig{Slots: 3, MaxWait: time.Millisecond})
	_, err := gate.Enter(t.Context(), "127.0.0.1") // A second release would free this one.
	require.NoError(t, err)
	return holder{gate, func() int { return gate.Stats().Running - 1 }}
}

func permitHolder(t *testing.T) holder {
	l := frozen(core.InFlight(3))
	other, err := l.Reserve(t.Context(), "127.0.0.1", 1) // A second release would free this one.
	require.NoError(t, err)
	t.Cleanup(other.Release)
	return holder{l, func() int { return 2 - int(left(t, l)) }}
}

// becomesFree waits, since a reply can leave before its request ends.
func (h holder) becomesFree(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return h.held() == 0 }, patience, time.Millisecond, "no request should be running")
}

// goesOnHolding gives a release that is not due the time to happen.
func (h holder) goesOnHolding(t *testing.T) {
	t.Helper()
	runtime.GC()
	time.Sleep(20 * time.Millisecond)
	assert.Equal(t, 1, h.held(), "requests running")
}

// recovering is middleware that answers a panic with 500.
func recovering() Middleware {
	return Middleware{Func: func(c Context, next func() error) (err error) {
		defer func() {
			if recover() != nil {
				err = c.Reply(http.StatusInternalServerError, "")
			}
		}()
		return next()
	}}
}

// endings holds the rules for when a request ends, which are the same for all that it can hold.
func (s suite) endings(t *testing.T, newHolder func(*testing.T) holder) {
	for name, tc := range map[string]struct {
		handler Handler
		status  int
	}{
		"replies":          {hello, 200},
		"returns an error": {func(Context) error { return StatusError(404) }, 404},
		"panics":           {func(Context) error { panic("oops") }, 500},
	} {
		rule(t, "a request ends when its handler "+name, func(t *testing.T) {
			h := newHolder(t)
			var during record[int]
			outermost, done := finishing()
			c := s.serve(t, func(c Context) error {
				during.add(h.held())
				return tc.handler(c)
			}, outermost, recovering(), limit(h.policy))
			for range 3 {
				c.expect("/", tc.status)
				receive(t, done)
				assert.Zero(t, h.held())
			}
			assert.Equal(t, []int{1, 1, 1}, during.all())
		})
	}

	rule(t, "a request ends when an inner limiter refuses it", func(t *testing.T) {
		h := newHolder(t)
		s.serve(t, hello, limit(h.policy), limitWith(frozen(perMinute(1)), Config{Headers: reply.Late})).expect("/", 200, 429, 429, 429)
		h.becomesFree(t)
	})

	rule(t, "a skipped request holds nothing", func(t *testing.T) {
		h := newHolder(t)
		s.serve(t, func(c Context) error {
			assert.Zero(t, h.held())
			return hello(c)
		}, limitWith(h.policy, Config{Skip: func(Context) bool { return true }})).expect("/", 200)
		h.becomesFree(t)
	})

	for name, outer := range map[string][]Middleware{"alone": nil, "under Count": {limitWith(perMinute(5), Config{Count: failures})}} {
		rule(t, "a streamed reply runs until its stream ends, for each middleware that it passed, "+name, func(t *testing.T) {
			first, second, events := newHolder(t), newHolder(t), make(chan string, 1)
			events <- "data: first\n\n"
			end := sync.OnceFunc(func() { close(events) })
			defer end()
			c := s.serve(t, func(c Context) error { return c.Stream(events) }, append(outer, limit(first.policy), limit(second.policy))...)
			res, err := c.http.Do(c.request(http.MethodGet, "/", ""))
			require.NoError(t, err)
			defer res.Body.Close()
			_, err = bufio.NewReader(res.Body).ReadString('\n')
			require.NoError(t, err)
			first.goesOnHolding(t)
			assert.Equal(t, 1, second.held())
			end()
			first.becomesFree(t)
			second.becomesFree(t)
		})
	}

	rule(t, "a request ends though its upgrade fails", func(t *testing.T) {
		h := newHolder(t)
		outermost, done := finishing()
		c := s.serve(t, func(c Context) error { return c.Upgrade("hello") }, outermost, limit(h.policy))
		c.get("/", "Connection: close")
		receive(t, done)
		assert.Eventually(t, func() bool {
			runtime.GC() // fasthttp drops a hijack whose connection is to be closed, without a sign.
			return h.held() == 0
		}, patience, time.Millisecond)
	})

	rule(t, "a request does not end when its client hangs up, or its context ends", func(t *testing.T) {
		h, running := newHolder(t), make(chan struct{})
		finish, letFinish := context.WithCancel(t.Context())
		defer letFinish()
		var endContext context.CancelFunc
		c := s.serve(t, func(c Context) error {
			close(running)
			<-finish.Done()
			return hello(c)
		}, before(func(c Context) {
			var ctx context.Context
			ctx, endContext = context.WithCancel(c.Context())
			c.SetContext(ctx)
		}), limit(h.policy))
		c.leave(running)
		endContext()
		h.goesOnHolding(t)
		letFinish()
		h.becomesFree(t)
	})
}
