package adaptertest

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// takePermit starts a request of the loopback client's, which runs until the test ends.
func takePermit(t *testing.T, l *core.Limiter) {
	ticket, err := l.Reserve(t.Context(), "127.0.0.1", 1)
	require.NoError(t, err)
	require.True(t, ticket.Decision().Allowed)
	t.Cleanup(ticket.Release)
}

func (s suite) inFlight(t *testing.T) {
	rule(t, "a WebSocket holds its permit until it is closed", func(t *testing.T) {
		h := permitHolder(t)
		socket, _ := s.serve(t, func(c Context) error { return c.Upgrade("hello") }, limit(h.policy)).openWebSocket("/")
		h.goesOnHolding(t)
		socket.Close()
		h.becomesFree(t)
	})

	rule(t, "a request beyond those in flight is 429 with Retry-After 1, until one ends", func(t *testing.T) {
		finish, letFinish := context.WithCancel(t.Context())
		defer letFinish()
		c := s.serve(t, func(c Context) error {
			<-finish.Done()
			return hello(c)
		}, limit(frozen(core.InFlight(2))))
		statuses := c.together(3, "")
		assert.Equal(t, 429, receive(t, statuses))
		res := c.get("/")
		res.is(t, 429, fields{"limit": "2", "remaining": "0", "reset": unix(1), "retry-after": "1"})
		res.isProblem(t, 429, "The client has too many requests in flight.")
		letFinish()
		assert.Equal(t, map[int]int{200: 2}, tally(t, statuses, 2))
		c.get("/").is(t, 200, fields{"limit": "2", "remaining": "1", "reset": unix(1)})
	})

	for name, late := range map[string]reply.Headers{"": 0, ", late": reply.Late} {
		rule(t, "X-RateLimit describes the rate, and the other styles show the permits too"+name, func(t *testing.T) {
			l := frozen(core.InFlight(1), perMinute(5))
			c := s.serve(t, hello, limitWith(l, Config{Headers: reply.XRateLimit | reply.IETF | reply.PerLimit | late}))
			const policy = `"api.inflight";q=1;qu="concurrent-requests", "api.1m";q=5;w=60`
			c.get("/").is(t, 200, fields{
				"limit": "5", "remaining": "4", "reset": unix(60), "ratelimit-policy": policy, "ratelimit": `"api.1m";a=4;w=60;r=4;t=60`,
				"limit-1m": "5", "remaining-1m": "4", "reset-1m": "60", "limit-inflight": "1", "remaining-inflight": "0", "reset-inflight": "1",
			})
			takePermit(t, l)
			c.get("/").is(t, 429, fields{
				"limit": "1", "remaining": "0", "reset": unix(1), "ratelimit-policy": policy, "ratelimit": `"api.inflight";a=0;w=1;r=0;t=1`, "retry-after": "1",
				"limit-1m": "5", "remaining-1m": "3", "reset-1m": "60", "limit-inflight": "1", "remaining-inflight": "0", "reset-inflight": "1",
			})
		})
	}

	rule(t, "a rate's refusal beside InFlight is told as a rate's", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(core.InFlight(1), perMinute(1))))
		c.expect("/", 200)
		c.get("/").isProblem(t, 429, "The rate limit is used up.")
	})

	rule(t, "OnRefused learns whether a permit was lacking", func(t *testing.T) {
		l := frozen(core.InFlight(1))
		c := s.serve(t, hello, limitWith(l, Config{OnRefused: func(c Context, r reply.Refusal) error { return c.Write(strconv.FormatBool(r.InFlight)) }}))
		takePermit(t, l)
		assert.Equal(t, "true", c.get("/").body)
		require.NoError(t, l.Block(t.Context(), "127.0.0.1", time.Hour))
		assert.Equal(t, "false", c.get("/").body)
	})

	rule(t, "the permit is released before Count is asked", func(t *testing.T) {
		h := permitHolder(t)
		var held record[int]
		outermost, done := finishing()
		s.serve(t, hello, outermost, limitWith(h.policy, Config{Count: func(int) bool {
			held.add(h.held())
			return false
		}})).expect("/", 200)
		receive(t, done)
		assert.Equal(t, []int{0}, held.all())
	})

	rule(t, "the permits of a plan from LimiterFor, and of a member, are released", func(t *testing.T) {
		l := frozen(perMinute(100))
		plan, err := l.Plan(core.InFlight(1).PerMember())
		require.NoError(t, err)
		c := s.serve(t, hello, limitWith(l, Config{Member: keyfuncs.Query("user"), LimiterFor: func(Context) *core.Limiter { return plan }}))
		takePermit(t, plan.Member("bob"))
		c.expect("/?user=ada", 200, 200, 200)
		c.expect("/?user=bob", 429)
	})

	rule(t, "Count and Settle change the cost, and the permit is released all the same", func(t *testing.T) {
		l := frozen(perMinute(100), core.InFlight(1))
		s.serve(t, obey, limitWith(l, Config{Count: failures})).expect("/", 200, 200)
		s.serve(t, settling(t), limitWith(l, Config{KeepTicket: true})).expect("/?true=7", 200, 200)
		assert.EqualValues(t, 86, left(t, l))
	})

	rule(t, "a handler can release its permit early, and the middleware then frees no other", func(t *testing.T) {
		h := permitHolder(t)
		outermost, done := finishing()
		s.serve(t, func(c Context) error {
			c.Ticket().Release()
			assert.Zero(t, h.held())
			return hello(c)
		}, outermost, limitWith(h.policy, Config{KeepTicket: true})).expect("/", 200)
		receive(t, done)
		assert.Zero(t, h.held())
	})

	rule(t, "after a check, the permit is the handler's to release", func(t *testing.T) {
		check, tickets := s.NewCheck(frozen(core.InFlight(1)), Config{}), make(chan *core.Ticket, 2)
		c := s.serve(t, func(c Context) error {
			ticket, ok, err := check(c, "job", 1)
			if !ok {
				return err
			}
			tickets <- ticket
			return hello(c)
		})
		c.expect("/", 200, 429)
		receive(t, tickets).Release()
		c.expect("/", 200)
		receive(t, tickets).Release()
	})

	rule(t, "a request that leaves during a leaky bucket's delay frees its permit", func(t *testing.T) {
		l := frozen(core.InFlight(1), hourly())
		s.serve(t, hello, limit(l)).expect("/", 200)
		s.serve(t, hello, cancelled(), limit(l)).expect("/", 503)
		s.serve(t, checking(s.NewCheck(l, Config{})), cancelled()).expect("/", 503)
		assert.EqualValues(t, 1, left(t, l))
	})

	rule(t, "a shadow InFlight refuses nobody, and is released too", func(t *testing.T) {
		l := frozen(core.InFlight(1).Shadow())
		c := s.serve(t, hello, limit(l))
		c.get("/").is(t, 200, fields{})
		assert.Eventually(t, func() bool { return left(t, l) == 1 }, patience, time.Millisecond)
		takePermit(t, l)
		c.expect("/", 200)
		assert.Zero(t, left(t, l))
	})
}
