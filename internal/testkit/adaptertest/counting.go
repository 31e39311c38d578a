package adaptertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// witness is a Count that keeps the statuses it is given, and counts failures.
type witness struct{ record[int] }

func (w *witness) count(status int) bool {
	w.add(status)
	return failures(status)
}

func (s suite) counting(t *testing.T) {
	rule(t, "a status that is written after a deadline still reaches Count", func(t *testing.T) {
		var w witness
		s.serve(t, obey, deadline(-1), limitWith(perMinute(1), Config{Count: w.count})).expect("/?status=201", 201)
		assert.Equal(t, []int{201}, w.all())
	})

	for name, target := range map[string]string{"written": "/?status=500", "returned": "/?error=500"} {
		rule(t, "the server's own deadline is not a client that left", func(t *testing.T) {
			c := s.serve(t, obey, deadline(-1), limitWith(frozen(perMinute(1)), Config{Count: func(status int) bool { return status < 500 }}))
			c.expect("/?error=504", 504, 504)
		})

		rule(t, "successes are given back, and a "+name+" failure is not", func(t *testing.T) {
			c := s.serve(t, obey, limitWith(frozen(perMinute(1)), Config{Count: failures}))
			c.expect("/", 200, 200, 200)
			c.expect(target, 500, 429)
		})
	}

	rule(t, "Count sees the status that the client gets, once, and no refusal of its own", func(t *testing.T) {
		var outer, inner witness
		c := s.serve(t, obey,
			limitWith(frozen(perMinute(3)), Config{Count: outer.count}),
			limitWith(frozen(perMinute(9)), Config{Count: inner.count}))
		c.expect("/?status=201", 201)
		c.expect("/?status=404", 404)
		c.get("/?error=202").leaves(t, 202, "1")
		c.get("/?error=401").leaves(t, 401, "1")
		c.expect("/?error=503", 503, 429)
		assert.Equal(t, []int{201, 404, 202, 401, 503}, outer.all())
		assert.Equal(t, outer.all(), inner.all())
	})

	rule(t, "a handler that writes nothing is 200", func(t *testing.T) {
		var w witness
		s.serve(t, func(Context) error { return nil }, limitWith(perMinute(1), Config{Count: w.count})).expect("/", 200, 200)
		assert.Equal(t, []int{200, 200}, w.all())
	})

	rule(t, "the router's own 404 is 404", func(t *testing.T) {
		var w witness
		s.start(t, listen(t), App{
			Use:    []Middleware{limitWith(frozen(perMinute(1)), Config{Count: w.count})},
			Routes: []Route{{Path: "/users", Handler: hello}},
		}).expect("/none", 404, 429)
		assert.Equal(t, []int{404}, w.all())
	})

	rule(t, "the whole Cost is given back", func(t *testing.T) {
		c := s.serve(t, hello, limitWith(frozen(perMinute(5)), Config{Count: failures, Cost: costInQuery}))
		c.expect("/?cost=5", 200, 200)
	})

	for name, use := range map[string]func(Middleware) []Middleware{
		"outer": func(m Middleware) []Middleware { return []Middleware{deadline(time.Hour), m} },
		"inner": func(m Middleware) []Middleware { return []Middleware{m, deadline(time.Hour)} },
	} {
		rule(t, name+" middleware that cancels its context on the way out is no client that left", func(t *testing.T) {
			c := s.serve(t, obey, use(limitWith(frozen(perMinute(1)), Config{Count: func(int) bool { return false }}))...)
			c.expect("/", 200, 200)
			c.expect("/?error=404", 404, 404)
		})
	}

	rule(t, "a request whose context has ended always counts", func(t *testing.T) {
		for _, target := range []string{"/", "/?error=404"} {
			l := frozen(perMinute(5))
			s.serve(t, obey, cancelled(), limitWith(l, Config{Count: func(int) bool { return false }})).get(target)
			assert.EqualValues(t, 4, left(t, l), target)
		}
	})

	rule(t, "a panic always counts, and reaches the recovery outside", func(t *testing.T) {
		recovery := Middleware{Func: func(c Context, next func() error) (err error) {
			defer func() {
				if recover() == "boom" {
					err = c.Reply(500, "recovered")
				}
			}()
			return next()
		}}
		c := s.serve(t, func(Context) error { panic("boom") },
			recovery, limitWith(frozen(perMinute(1)), Config{Count: func(int) bool { return false }}))
		res := c.get("/")
		res.leaves(t, 500, "0")
		assert.Equal(t, "recovered", res.body)
		c.expect("/", 429)
	})
}
