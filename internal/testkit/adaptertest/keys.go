package adaptertest

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/keyfuncs"
)

type accountKey struct{}

func (s suite) keys(t *testing.T) {
	byHeader := keyfuncs.Header("x-api-key")
	native := s.KeyFunc(func(c Context) string { return c.Header("X-Api-Key") })

	for name, key := range map[string]keyfuncs.Func{"Header": byHeader, "KeyFunc": native} {
		rule(t, "a key from "+name+" outlives the connection's next request", func(t *testing.T) {
			w := newWorld()
			var tickets record[func() string]
			c := s.serve(t, func(c Context) error {
				tickets.add(c.Ticket().Key)
				return hello(c)
			}, limitWith(w.limiter("api", perMinute(1)), Config{Key: key, KeepTicket: true}))
			assert.Equal(t, 200, c.get("/", "X-Api-Key: aaa").status)
			assert.Equal(t, 200, c.get("/", "X-Api-Key: bbb").status)
			assert.Equal(t, 429, c.get("/", "X-Api-Key: aaa").status)
			assert.Equal(t, []string{"aaa", "bbb", "aaa"}, w.keys())
			assert.Equal(t, "bbb", tickets.all()[1]())
		})
	}

	const absent = "!peer:127.0.0.1"
	for _, tc := range []struct {
		name string
		key  keyfuncs.Func
		want string
	}{
		{"IP", keyfuncs.IP(), "127.0.0.1"},
		{"Header", byHeader, "first"},
		{"Header User-Agent", keyfuncs.Header("User-Agent"), "curl"},
		{"Header Host", keyfuncs.Header("Host"), "localhost"},
		{"Header Cookie", keyfuncs.Header("Cookie"), "theme=dark; session=s1; session=s2"},
		{"Query", keyfuncs.Query("user"), "a b/é"},
		{"Cookie", keyfuncs.Cookie("session"), "s1"},
		{"BearerToken", keyfuncs.BearerToken(), "t0ken"},
		{"Value from the framework", keyfuncs.Value("account"), "acme"},
		{"Value from the context", keyfuncs.Value(accountKey{}), "42"},
		{"Global", keyfuncs.Global(), "global"},
		{"Join", keyfuncs.Join(keyfuncs.IP(), native), "127.0.0.1|first"},
		{"FirstOf", keyfuncs.FirstOf(keyfuncs.Query("none"), keyfuncs.IP()), "~2:127.0.0.1"},
		{"an absent Header", keyfuncs.Header("None"), absent},
		{"an absent Query", keyfuncs.Query("none"), absent},
		{"an absent Cookie", keyfuncs.Cookie("none"), absent},
		{"an absent Value", keyfuncs.Value("none"), absent},
	} {
		rule(t, tc.name+" gives the same key in every framework", func(t *testing.T) {
			w := newWorld()
			c := s.serve(t, hello, before(func(c Context) {
				c.Store("account", "acme")
				c.SetContext(context.WithValue(c.Context(), accountKey{}, 42))
			}), limitWith(w.limiter("api", perMinute(1)), Config{Key: tc.key}))
			c.get("/?user=a+b%2F%C3%A9&user=second", "X-Api-Key: first", "X-Api-Key: second", "User-Agent: curl",
				"Cookie: theme=dark; session=s1; session=s2", "Authorization: bearer  t0ken")
			assert.Equal(t, []string{tc.want}, w.keys())
		})
	}

	rule(t, "Request shows the method, the host and the peer, whatever headers claim", func(t *testing.T) {
		c := s.serve(t, func(c Context) error {
			r := c.Request()
			return c.Reply(200, fmt.Sprintf("%s %s %s %s", r.Method(), r.Host(), r.Peer(), r.Header("x-fOrWaRdEd-hOsT")))
		})
		req := c.request(http.MethodPut, "/", "", "X-Forwarded-Host: other.example", xff+"203.0.113.9")
		req.Host = "API.Example:8080"
		assert.Equal(t, "PUT api.example:8080 127.0.0.1 other.example", c.do(req).body)
	})

	rule(t, "Route is the pattern, not the path", func(t *testing.T) {
		use := []Middleware{limitWith(frozen(perMinute(1)), Config{Key: keyfuncs.Route()})}
		c := s.start(t, listen(t), App{Routes: []Route{{"/users/{id}", use, hello}, {"/teams/{id}", use, hello}}})
		c.expect("/users/1", 200)
		c.expect("/users/2", 429)
		c.expect("/teams/1", 200)
	})

	rule(t, "paths that match no route share the Route of the root", func(t *testing.T) {
		w := newWorld()
		c := s.start(t, listen(t), App{
			Use:    []Middleware{limitWith(w.limiter("api", perMinute(1)), Config{Key: keyfuncs.Route()})},
			Routes: []Route{{Path: "/users", Handler: hello}},
		})
		c.get("/a").leaves(t, 404, "0")
		c.expect("/b", 429)
		assert.Equal(t, []string{"/", "/"}, w.keys())
	})

	rule(t, "a request without a key is counted by its peer", func(t *testing.T) {
		app := oneRoute(hello, limitWith(frozen(perMinute(1)), Config{Key: byHeader}))
		s.start(t, listenAs(t, "198.51.100.7"), app).expect("/", 200, 429)
		s.start(t, listenAs(t, "198.51.100.8"), app).expect("/", 200, 429)
	})

	rule(t, "no key can spell another client's fallback", func(t *testing.T) {
		w := newWorld()
		app := oneRoute(hello, limitWith(w.limiter("api", perMinute(1)), Config{Key: byHeader}))
		c := s.start(t, listen(t), app)
		c.get("/", "X-Api-Key: 198.51.100.7")
		c.get("/", "X-Api-Key: !peer:198.51.100.7")
		s.start(t, listenAs(t, "198.51.100.7"), app).expect("/", 200)
		assert.Equal(t, []string{"198.51.100.7", "!!peer:198.51.100.7", "!peer:198.51.100.7"}, w.keys())
	})

	rule(t, "limiters on one store keep apart", func(t *testing.T) {
		w := newWorld()
		c := s.start(t, listen(t), App{Routes: []Route{
			{"/login", []Middleware{limit(w.limiter("login", perMinute(2)))}, hello},
			{"/api", []Middleware{limit(w.limiter("api", perMinute(100)))}, hello},
		}})
		c.expect("/api", 200, 200, 200, 200, 200)
		c.get("/login").leaves(t, 200, "1")
	})

	twice := func(t *testing.T, m Middleware) *client {
		use := []Middleware{m}
		return s.start(t, listen(t), App{Routes: []Route{{"/a", use, hello}, {"/b", use, hello}, {"/free", nil, hello}}})
	}

	rule(t, "each New of a Limit has a budget of its own", func(t *testing.T) {
		c := twice(t, limit(perMinute(1)))
		c.expect("/a", 200, 429)
		c.expect("/b", 200, 429)
		c.get("/free").is(t, 200, fields{})
	})

	rule(t, "a Limiter mounted twice has one budget", func(t *testing.T) {
		c := twice(t, limit(frozen(perMinute(1))))
		c.expect("/a", 200)
		c.expect("/b", 429)
	})
}
