package adaptertest

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// RunOutages holds an adapter to the rules for a store that can fail, on a new
// backend for each rule. [Run] calls it with a switch around a memory store.
func RunOutages(t *testing.T, d Driver, newBackend func(*testing.T) Backend) {
	s := suite{d}
	hour := func(n int64) core.Limit { return core.FixedWindow(n, time.Hour) }
	on := func(b Backend, mode core.FailureMode, l core.Limit) *core.Limiter {
		return core.MustNew(core.Config{Name: "api", Limits: []core.Limit{l}, Store: b.Store, OnStoreError: mode, Replicas: 2})
	}

	rule(t, "Count gives successes back to the store", func(t *testing.T) {
		c := s.serve(t, obey, limitWith(on(newBackend(t), core.FailClosed, hour(1)), Config{Count: failures}))
		c.expect("/", 200, 200, 200)
		c.expect("/?error=500", 500, 429)
	})

	rule(t, "a shed request's quota is given back to the store, and its rate is not", func(t *testing.T) {
		gate, release := fullGate(t, time.Microsecond)
		l, err := on(newBackend(t), core.FailLocal, hour(1)).Plan(hour(1), core.FixedWindow(5, 59*time.Minute))
		require.NoError(t, err)
		c := s.serve(t, hello, limit(l), limit(gate))
		c.expect("/", 503, 503, 503)
		release()
		c.expect("/", 200, 429)
		usage, err := l.Usage(t.Context(), "127.0.0.1")
		require.NoError(t, err)
		assert.EqualValues(t, 4, usage[1].Used)
	})

	rule(t, "FailLocal renews no sliding window", func(t *testing.T) {
		b := newBackend(t)
		c := s.serve(t, hello, limitWith(on(b, core.FailLocal, core.SlidingWindow(3, time.Hour)), Config{Logger: quiet()}))
		c.expect("/", 200, 200, 200, 429)
		b.Stop()
		res := c.get("/")
		res.leaves(t, 429, "0")
		res.isProblem(t, 429, "The rate limit is used up.")
		assert.Regexp(t, `^3[56]\d\d$`, res.header.Get("Retry-After"))
	})

	rule(t, "FailLocal enforces this replica's part of what is left of a quota", func(t *testing.T) {
		b := newBackend(t)
		c := s.serve(t, hello, limitWith(on(b, core.FailLocal, hour(6)), Config{Logger: quiet()}))
		c.expect("/", 200, 200, 200, 200)
		b.Stop()
		c.get("/").leaves(t, 200, "0")
		res := c.get("/")
		res.leaves(t, 429, "0")
		assert.Equal(t, "6", res.fields()["limit"])
		assert.Equal(t, "1", res.header.Get("Retry-After"), "the store may be back by then")
	})

	for _, l := range []core.Limit{core.Monthly(4, nil), core.TokenBucket(4, 59*time.Minute)} {
		rule(t, "a client who has used only this replica's part is not told that all is used up: "+l.String(), func(t *testing.T) {
			b := newBackend(t)
			c := s.serve(t, hello, limitWith(on(b, core.FailLocal, l), Config{Logger: quiet()}))
			c.expect("/", 200, 200)
			b.Stop()
			c.expect("/", 200)
			c.get("/").isProblem(t, 429, notAdmitted)
		})
	}

	rule(t, "a quota that the store has reported used up is still named in an outage", func(t *testing.T) {
		b := newBackend(t)
		c := s.serve(t, hello, limitWith(on(b, core.FailLocal, core.Monthly(1, nil).From(time.Now().Add(-24*time.Hour))), Config{Logger: quiet()}))
		c.expect("/", 200)
		b.Stop()
		c.get("/").isProblem(t, 429, "The monthly quota is used up.")
	})

	rule(t, "an outage goes to the limiter's Logger, unless the middleware has its own", func(t *testing.T) {
		var ofLimiter, ofMiddleware logs
		b := newBackend(t)
		l := core.MustNew(core.Config{Name: "api", Limits: []core.Limit{hour(9)}, Store: b.Store, Logger: ofLimiter.logger()})
		b.Stop()
		s.serve(t, hello, limitWith(l, Config{Logger: ofMiddleware.logger()})).expect("/", 200)
		assert.Empty(t, ofLimiter.all())
		s.serve(t, hello, limit(l)).expect("/", 200, 200)
		assert.Len(t, ofLimiter.all(), 1)
		assert.Len(t, ofMiddleware.all(), 1)
	})

	rule(t, "FailOpen admits everything, without headers", func(t *testing.T) {
		b := newBackend(t)
		c := s.serve(t, settling(t), limitWith(on(b, core.FailOpen, hour(1)), Config{KeepTicket: true, Logger: quiet()}))
		c.expect("/?true=1", 200, 429)
		b.Stop()
		c.get("/?true=1").is(t, 200, fields{})
		c.get("/?true=1").is(t, 200, fields{})
	})

	rule(t, "FailClosed is 503, and only OnRefused learns why", func(t *testing.T) {
		b := newBackend(t)
		l := on(b, core.FailClosed, hour(1))
		b.Stop()
		handler, calls := counted()
		res := s.serve(t, handler, limitWith(l, Config{Logger: quiet()})).get("/")
		res.isProblem(t, 503, notAdmitted)
		assert.Empty(t, res.fields())

		refusals := make(chan reply.Refusal, 1)
		s.serve(t, handler, limitWith(l, Config{Logger: quiet(), OnRefused: func(c Context, r reply.Refusal) error {
			refusals <- r
			return c.Reply(r.Status, "")
		}})).expect("/", 503)
		assert.ErrorIs(t, receive(t, refusals).Err, core.ErrUnavailable)
		assert.Zero(t, calls())
	})

	rule(t, "shadow limits alone admit everything, even under FailClosed", func(t *testing.T) {
		b := newBackend(t)
		c := s.serve(t, hello, limitWith(on(b, core.FailClosed, hour(1).Shadow()), Config{Logger: quiet()}))
		b.Stop()
		c.expect("/", 200, 200)
	})

	rule(t, "a store that fails during the handler does not spoil the reply", func(t *testing.T) {
		b := newBackend(t)
		s.serve(t, func(c Context) error {
			b.Stop()
			return hello(c)
		}, limitWith(on(b, core.FailClosed, hour(1)), Config{Count: failures, Logger: quiet()})).get("/").leaves(t, 200, "0")
	})

	rule(t, "a client that waits for each reply is never refused by InFlight(1), on either of two replicas", func(t *testing.T) {
		b := newBackend(t)
		replica := func() *client { return s.serve(t, hello, limit(on(b, core.FailClosed, core.InFlight(1)))) }
		first, second := replica(), replica()
		for range 25 {
			first.expect("/", 200, 200)
			second.expect("/", 200)
		}
	})

	rule(t, "a store that fails before the release does not spoil the reply", func(t *testing.T) {
		b := newBackend(t)
		s.serve(t, func(c Context) error {
			b.Stop()
			return hello(c)
		}, limitWith(on(b, core.FailClosed, core.InFlight(1)), Config{Logger: quiet()})).get("/").leaves(t, 200, "0")
	})

	rule(t, "FailLocal caps requests in flight at this replica's part, and releases them", func(t *testing.T) {
		b := newBackend(t)
		l := on(b, core.FailLocal, core.InFlight(4))
		c := s.serve(t, hello, limitWith(l, Config{Logger: quiet()}))
		b.Stop()
		takePermit(t, l)
		c.expect("/", 200, 200)
		takePermit(t, l)
		c.get("/").isProblem(t, 429, notAdmitted) // The client has two running, of four.
	})

	for _, mode := range []core.FailureMode{core.FailLocal, core.FailOpen, core.FailClosed} {
		rule(t, "failing "+mode.String()+" logs each outage's start and end once, and never a key", func(t *testing.T) {
			var log logs
			b := newBackend(t)
			c := s.serve(t, hello, limitWith(on(b, mode, hour(1_000_000)), Config{
				Key: s.KeyFunc(func(Context) string { return "s3cret" }), Logger: log.logger(),
			}))
			c.expect("/", 200)
			for logged := 0; logged < 4; logged += 2 {
				b.Stop()
				tally(t, c.together(8, ""), 8)
				require.Len(t, log.all(), logged+1)
				assert.Regexp(t, "level=ERROR .*unavailable.* limiter=api mode="+mode.String(), log.all()[logged])

				b.Restart()
				req := c.request(http.MethodGet, "/", "")
				require.Eventually(t, func() bool {
					res, err := c.try(req)
					if err != nil {
						return false
					}
					remaining, _ := strconv.Atoi(res.fields()["remaining"])
					return remaining > 500_000 // which is more than this replica's part
				}, patience, 20*time.Millisecond, "the store decides again")
				c.expect("/", 200, 200)
				require.Len(t, log.all(), logged+2)
				assert.Contains(t, log.all()[logged+1], "recovered")
			}
			assert.NotContains(t, log.text(), "s3cret")
		})
	}
}
