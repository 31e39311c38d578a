package adaptertest

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// fullGate returns a gate whose one slot is taken, and the function that frees it.
func fullGate(t *testing.T, maxWait time.Duration) (*core.Gate, func()) {
	gate := core.MustNewGate(core.GateConfig{Slots: 1, MaxWait: maxWait})
	release, err := gate.Enter(t.Context(), "another client")
	require.NoError(t, err)
	return gate, release
}

type hijackable struct{ http.ResponseWriter }

func (hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, nil }

func awaitWaiting(t *testing.T, gate *core.Gate, n int) {
	t.Helper()
	require.Eventually(t, func() bool { return gate.Stats().Waiting == n }, patience, time.Millisecond)
}

func (s suite) gate(t *testing.T) {
	rule(t, "a gate sends no rate-limit headers, and leaves a limiter's", func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		s.serve(t, hello, limit(gate)).get("/").is(t, 200, fields{})
		s.serve(t, hello, limit(frozen(perMinute(5))), limit(gate)).get("/").leaves(t, 200, "4")
	})

	rule(t, "a shed request gets 503, no-store and a Retry-After of 1 to 3, and never reaches the handler", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		handler, calls := counted()
		c := s.serve(t, handler, before(func(c Context) { c.SetHeader("Cache-Control", "public") }), limit(gate))
		waits := map[string]bool{}
		for range 60 { // The chance of missing one of the three is below one in ten billion.
			res := c.get("/")
			res.isProblem(t, 503, "The server is overloaded. Try again later.")
			assert.Equal(t, []string{"no-store"}, res.header["Cache-Control"])
			assert.Len(t, res.fields(), 1)
			waits[res.fields()["retry-after"]] = true
		}
		assert.Equal(t, map[string]bool{"1": true, "2": true, "3": true}, waits)
		assert.Zero(t, calls())
	})

	rule(t, "OnRefused learns that a request was shed, and what it was told", func(t *testing.T) {
		gate, _ := fullGate(t, time.Microsecond)
		refusals := make(chan reply.Refusal, 1)
		res := s.serve(t, hello, limitWith(gate, Config{OnRefused: func(c Context, r reply.Refusal) error {
			refusals <- r
			return c.Write("busy")
		}})).get("/")
		refusal := receive(t, refusals)
		assert.ErrorIs(t, refusal.Err, core.ErrOverloaded)
		res.is(t, 503, fields{"retry-after": strconv.Itoa(int(refusal.RetryAfter.Seconds()))})
		assert.Equal(t, "busy", res.body)
	})

	rule(t, "a light key gets ahead of a heavy one's backlog", func(t *testing.T) {
		gate, release := fullGate(t, patience)
		var served record[string]
		c := s.serve(t, func(c Context) error {
			served.add(c.Body())
			return hello(c)
		}, limitWith(gate, Config{Key: keyfuncs.Header("Account")}))
		heavy := c.together(3, "heavy", "Account: 1")
		awaitWaiting(t, gate, 3)
		light := c.together(1, "light", "Account: 2")
		awaitWaiting(t, gate, 4)
		release()
		assert.Equal(t, map[int]int{200: 3}, tally(t, heavy, 3))
		assert.Equal(t, 200, receive(t, light))
		assert.Equal(t, []string{"heavy", "light", "heavy", "heavy"}, served.all())
	})

	rule(t, "a higher Priority gets ahead", func(t *testing.T) {
		gate, release := fullGate(t, patience)
		var served record[string]
		c := s.serve(t, func(c Context) error {
			served.add(c.Body())
			return hello(c)
		}, limitWith(gate, Config{Priority: func(c Context) int { return len(c.Header("Urgent")) }}))
		browsing := c.together(2, "browse")
		awaitWaiting(t, gate, 2)
		checkout := c.together(1, "checkout", "Urgent: yes")
		awaitWaiting(t, gate, 3)
		release()
		assert.Equal(t, map[int]int{200: 2}, tally(t, browsing, 2))
		assert.Equal(t, 200, receive(t, checkout))
		assert.Equal(t, []string{"checkout", "browse", "browse"}, served.all())
	})

	rule(t, "a WebSocket holds no slot, in any gate that it passed, and keeps its permit", func(t *testing.T) {
		first, second, permits := core.MustNewGate(core.GateConfig{Slots: 2}), core.MustNewGate(core.GateConfig{Slots: 2}), frozen(core.InFlight(9))
		c := s.start(t, listen(t), App{Use: []Middleware{limit(first), limitWith(permits, Config{Count: failures}), limit(second)}, Routes: []Route{
			{Path: "/", Handler: hello}, {Path: "/socket", Handler: func(c Context) error { return c.Upgrade("hello") }},
		}})
		for range 4 {
			socket, _ := c.openWebSocket("/socket")
			defer socket.Close()
		}
		assert.Equal(t, []int{0, 0, 5}, []int{first.Stats().Running, second.Stats().Running, int(left(t, permits))})
		c.expect("/", 200)
	})

	rule(t, "a request that only asks for an upgrade keeps its slot", func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		res := s.serve(t, func(c Context) error {
			return c.Write(strconv.Itoa(gate.Stats().Running))
		}, limit(gate)).get("/", "Connection: Upgrade", "Upgrade: websocket")
		assert.Equal(t, "1", res.body)
	})

	rule(t, "a gate wraps the writer only for an upgrade or a tunnel", func(t *testing.T) {
		s.needNetHTTP(t)
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		var running []int
		h := s.handler(oneRoute(func(c Context) error {
			_, _, err := http.NewResponseController(c.(HTTPContext).Writer()).Hijack()
			running = append(running, gate.Stats().Running)
			return err
		}, limit(gate)))
		for _, method := range []string{http.MethodGet, http.MethodConnect} {
			h.ServeHTTP(hijackable{httptest.NewRecorder()}, httptest.NewRequest(method, "/", nil))
		}
		assert.Equal(t, []int{1, 0}, running)
	})

	rule(t, "an outer limiter's Count can give a shed request back", func(t *testing.T) {
		gate, release := fullGate(t, time.Microsecond)
		l := frozen(perMinute(1))
		c := s.serve(t, hello, limitWith(l, Config{Count: func(status int) bool { return status < 500 }}), limit(gate))
		c.expect("/", 503, 503)
		release()
		c.expect("/", 200, 429)
	})

	rule(t, "a context that ends in a gate's queue is 503, without Retry-After", func(t *testing.T) {
		gate, _ := fullGate(t, patience)
		res := s.serve(t, hello, deadline(time.Millisecond), limit(gate)).get("/")
		res.isProblem(t, 503, notAdmitted)
		assert.Empty(t, res.fields())
		assert.Equal(t, core.GateStats{Slots: 1, Running: 1, Admitted: 1}, gate.Stats())
	})

	rule(t, "a client that hangs up leaves a gate's queue, and counts as refused further out", func(t *testing.T) {
		s.needNetHTTP(t)
		gate, _ := fullGate(t, time.Hour)
		l := frozen(perMinute(5))
		outermost, done := finishing()
		c := s.serve(t, hello, outermost, limitWith(l, Config{Count: func(status int) bool { return status != 429 }}), limit(gate))
		ctx, hangUp := context.WithCancel(t.Context())
		req := c.request(http.MethodGet, "/", "").WithContext(ctx)
		go func() { _, _ = c.try(req) }()
		awaitWaiting(t, gate, 1)
		hangUp()
		receive(t, done)
		assert.Zero(t, gate.Stats().Waiting)
		assert.EqualValues(t, 5, left(t, l))
	})

	rule(t, "a gate warns of a proxy that it counts as one client", func(t *testing.T) {
		var log logs
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		s.serve(t, hello, limitWith(gate, Config{Logger: log.logger()})).get("/", "X-Forwarded-For: 198.51.100.7")
		assert.Regexp(t, "looks like a proxy.* limiter=gate", log.text())
	})

	rule(t, "what does not apply to a gate panics at start-up, with the reason", func(t *testing.T) {
		gate := core.MustNewGate(core.GateConfig{Slots: 1})
		for field, cfg := range map[string]Config{
			"Member": {Member: keyfuncs.IP()}, "Cost": {Cost: costInQuery}, "Count": {Count: failures}, "KeepTicket": {KeepTicket: true},
			"LimiterFor": {LimiterFor: func(Context) *core.Limiter { return nil }}, "Headers": {Headers: reply.IETF},
		} {
			assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limitWith(gate, cfg))) }), "a Gate takes no Config."+field+", since")
		}
		urgent := Config{Priority: func(Context) int { return 1 }}
		assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limitWith(perMinute(1), urgent))) }), "a limit takes no Config.Priority, since")
		assert.Contains(t, panicOf(func() { s.NewCheck(perMinute(1), urgent) }), "a limit takes no Config.Priority, since")
		assert.Contains(t, panicOf(func() { s.NewCheck(gate, Config{}) }), "NewCheck takes no Gate, since")
		for _, unmade := range []*core.Gate{nil, {}} {
			assert.Contains(t, panicOf(func() { s.Build(oneRoute(hello, limit(unmade))) }), "core.NewGate")
		}
	})
}
