package adaptertest

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
)

// metAgain holds the rules for a request that meets a gate or an InFlight limiter which it holds already.
func (s suite) metAgain(t *testing.T, newHolder func(*testing.T) holder) {
	reroute := func(c Context) error { return c.Reroute("/new") }
	reportHeld := func(h holder) Handler { return func(c Context) error { return c.Write(strconv.Itoa(h.held())) } }

	for name, app := range map[string]func(holder) App{
		"is rerouted through the same middleware": func(h holder) App {
			return App{Use: []Middleware{limit(h.policy)}, Routes: []Route{{Path: "/", Handler: reroute}, {Path: "/new", Handler: reportHeld(h)}}}
		},
		"is rerouted to another middleware of the same policy": func(h holder) App {
			return App{Routes: []Route{{"/", []Middleware{limit(h.policy)}, reroute}, {"/new", []Middleware{limit(h.policy)}, reportHeld(h)}}}
		},
		"meets the policy on a router and on its route": func(h holder) App {
			return App{Use: []Middleware{limit(h.policy), deadline(patience)}, Routes: []Route{{"/", []Middleware{limit(h.policy)}, reportHeld(h)}}}
		},
	} {
		rule(t, "a request holds only one, and frees it, if it "+name, func(t *testing.T) {
			h := newHolder(t)
			c := s.start(t, listen(t), app(h))
			for range 3 { // These may share the server's objects, and must not pass for each other.
				assert.Equal(t, "1", c.get("/").body)
				h.becomesFree(t)
			}
		})
	}

	rule(t, "a WebSocket that is rerouted holds what one that is not would", func(t *testing.T) {
		h := newHolder(t)
		socket, _ := s.start(t, listen(t), App{Use: []Middleware{limit(h.policy)}, Routes: []Route{
			{Path: "/", Handler: reroute}, {Path: "/new", Handler: func(c Context) error { return c.Upgrade("hello") }},
		}}).openWebSocket("/")
		if _, isGate := h.policy.(*core.Gate); !isGate {
			h.goesOnHolding(t)
			assert.NoError(t, socket.Close())
		}
		h.becomesFree(t)
	})

	rule(t, "each request of a batch holds one of its own", func(t *testing.T) {
		s.needNetHTTP(t)
		h := newHolder(t)
		inner := s.handler(oneRoute(reportHeld(h), limit(h.policy)))
		assert.Equal(t, "2", s.serve(t, func(c Context) error {
			part := httptest.NewRecorder()
			inner.ServeHTTP(part, c.(HTTPContext).HTTPRequest())
			return c.Reply(http.StatusOK, part.Body.String())
		}, limit(h.policy)).get("/").body)
	})

	if _, isGate := newHolder(t).policy.(*core.Gate); isGate {
		return
	}
	rule(t, "a rerouted request has a ticket", func(t *testing.T) {
		assert.Equal(t, "127.0.0.1", s.start(t, listen(t), App{Use: []Middleware{limitWith(newHolder(t).policy, Config{KeepTicket: true})}, Routes: []Route{
			{Path: "/", Handler: reroute}, {Path: "/new", Handler: func(c Context) error { return c.Write(c.Ticket().Key()) }},
		}}).get("/").body)
	})

	rule(t, "a request that meets a limiter again pays its other limits again", func(t *testing.T) {
		l := frozen(perMinute(100), core.InFlight(5))
		s.serve(t, hello, limit(l), limitWith(l, Config{Cost: func(Context) int64 { return 49 }})).expect("/", 200, 200, 429)
	})

	rule(t, "a request that meets another plan needs that one's own permits, and pays its limits", func(t *testing.T) {
		l := frozen(core.InFlight(1))
		plan, err := l.Plan(core.InFlight(5).Named("exports"), core.InFlight(1), perMinute(2))
		require.NoError(t, err)
		c := s.serve(t, func(c Context) error { return c.Write(strconv.FormatInt(left(t, plan), 10)) }, limit(l), limit(plan))
		for range 2 {
			assert.Equal(t, "4", c.get("/").body)
			require.Eventually(t, func() bool { return left(t, plan) == 5 && left(t, l) == 1 }, patience, time.Millisecond)
		}
		c.expect("/", 429)
	})

	rule(t, "a request finds the permits of each of its earlier meetings", func(t *testing.T) {
		l := frozen(core.InFlight(1))
		plan, err := l.Plan(core.InFlight(1).Named("exports"))
		require.NoError(t, err)
		s.serve(t, hello, limit(l), limit(plan), limit(plan), limit(l)).expect("/", 200)
	})

	rule(t, "a request that is tried twice finds its first permit both times", func(t *testing.T) {
		s.needNetHTTP(t)
		l := frozen(core.InFlight(1), perMinute(9))
		inner := s.handler(oneRoute(func(c Context) error { return c.Write("served ") }, limitWith(l, Config{KeepTicket: true})))
		assert.Equal(t, "served served ", s.serve(t, func(c Context) error {
			for range 2 {
				inner.ServeHTTP(c.(HTTPContext).Writer(), c.(HTTPContext).HTTPRequest())
			}
			return nil
		}, limit(l)).get("/").body)
	})

	rule(t, "the ticket of a second meeting can release the permit", func(t *testing.T) {
		h := newHolder(t)
		assert.Equal(t, "0", s.serve(t, func(c Context) error {
			c.Ticket().Release()
			return reportHeld(h)(c)
		}, limit(h.policy), limitWith(h.policy, Config{KeepTicket: true})).get("/").body)
	})

	rule(t, "a request that meets a limiter again under another key needs that key's permit too", func(t *testing.T) {
		h := newHolder(t)
		assert.Equal(t, "1", s.serve(t, reportHeld(h), limitWith(h.policy, Config{Key: keyfuncs.Global()}), limit(h.policy)).get("/").body)
	})
}
