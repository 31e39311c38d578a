package adaptertest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/keyfuncs"
)

// settling settles the request's ticket at ?true=.
func settling(t *testing.T) Handler {
	return func(c Context) error {
		assert.NoError(t, c.Ticket().Settle(c.Context(), number(c, "true")))
		return hello(c)
	}
}

func describeTicket(c Context) error {
	if c.Ticket() == nil {
		return c.Reply(200, "none")
	}
	return c.Reply(200, fmt.Sprint(c.Ticket().Key(), " ", c.Ticket().Decision().Remaining))
}

func (s suite) tickets(t *testing.T) {
	rule(t, "only KeepTicket keeps a ticket", func(t *testing.T) {
		for _, cfg := range []Config{{}, {Count: failures}} {
			assert.Equal(t, "none", s.serve(t, describeTicket, limitWith(perMinute(5), cfg)).get("/").body)
		}
	})

	rule(t, "Ticket is the innermost that was kept, and never an earlier request's", func(t *testing.T) {
		c := s.serve(t, describeTicket,
			limitWith(frozen(perMinute(10)), Config{KeepTicket: true, Skip: func(c Context) bool { return number(c, "skip") > 1 }}),
			limitWith(frozen(perMinute(20)), Config{KeepTicket: true, Skip: skipInQuery, Key: keyfuncs.Global()}),
			limitWith(frozen(perMinute(30)), Config{Count: failures}))
		assert.Equal(t, "global 19", c.get("/").body)
		assert.Equal(t, "127.0.0.1 8", c.get("/?skip=1").body)
		assert.Equal(t, "none", c.get("/?skip=2").body)
	})

	rule(t, "a handler settles an estimate down, and up into debt", func(t *testing.T) {
		c := s.serve(t, settling(t), limitWith(frozen(perMinute(100)), Config{KeepTicket: true, Cost: costInQuery}))
		c.get("/?cost=50&true=10").leaves(t, 200, "50")
		c.get("/?cost=50&true=500").leaves(t, 200, "40")
		c.get("/?cost=1").leaves(t, 429, "0")
	})

	for _, cost := range []int64{1, 3} {
		rule(t, fmt.Sprintf("Count does not undo a handler's Settle at %d", cost), func(t *testing.T) {
			l := frozen(perMinute(10))
			s.serve(t, settling(t), limitWith(l, Config{KeepTicket: true, Count: failures})).expect(fmt.Sprint("/?true=", cost), 200)
			assert.Equal(t, 10-cost, left(t, l))
		})
	}
}
