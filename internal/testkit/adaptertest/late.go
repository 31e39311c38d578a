package adaptertest

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/reply"
)

// gateway is a handler that passes each request to a server of its own.
func gateway(t *testing.T, upstream http.HandlerFunc) Handler {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return func(c Context) error { return c.Proxy(server.URL) }
}

// limitedUpstream has ?left= of 7 units left, if that is given, and answers ?status=.
func limitedUpstream(w http.ResponseWriter, r *http.Request) {
	if left := r.FormValue("left"); left != "" {
		w.Header().Set("X-RateLimit-Limit", "7")
		w.Header().Set("X-RateLimit-Remaining", left)
		w.Header().Set("X-RateLimit-Reset", "30")
	}
	w.WriteHeader(cmp.Or(map[string]int{"429": 429}[r.FormValue("status")], 200))
}

func late(n int64, style reply.Headers) Middleware {
	return limitWith(frozen(perMinute(n)), Config{Headers: style | reply.Late})
}

func (s suite) late(t *testing.T) {
	ours := func(limit, remaining string) fields {
		return fields{"limit": limit, "remaining": remaining, "reset": unix(60)}
	}
	theirs := func(remaining string) fields { return fields{"limit": "7", "remaining": remaining, "reset": "30"} }

	rule(t, "Late alone sends XRateLimit on every kind of reply", func(t *testing.T) {
		c := s.serve(t, func(c Context) error {
			if number(c, "silent") > 0 {
				return nil
			}
			return obey(c)
		}, late(4, 0))
		c.get("/").is(t, 200, ours("4", "3"))
		c.get("/?silent=1").is(t, 200, ours("4", "2"))
		c.get("/?error=404").is(t, 404, ours("4", "1"))
		c.get("/?status=204").is(t, 204, ours("4", "0"))
		c.get("/").leaves(t, 429, "0")
	})

	rule(t, "a gateway sends the set that refused, or else the tighter one", func(t *testing.T) {
		c := s.serve(t, gateway(t, limitedUpstream), late(10, 0))
		c.get("/").is(t, 200, ours("10", "9"))
		c.get("/?left=3").is(t, 200, theirs("3"))
		c.get("/?left=50").is(t, 200, ours("10", "7"))
		c.get("/?left=0&status=429").is(t, 429, theirs("0"))
		c.get("/?left=50&status=429").is(t, 429, theirs("50"))
		c.get("/?status=429").is(t, 429, ours("10", "4"))
		c.get("/?left=plenty").is(t, 200, ours("10", "3"))
	})

	rule(t, "of two sets with as many units left, the later reset wins, and then ours", func(t *testing.T) {
		for reset, want := range map[string]fields{
			unix(59): ours("10", "9"), unix(60): ours("10", "9"), unix(61): {"limit": "70", "remaining": "9", "reset": unix(61)},
		} {
			s.serve(t, gateway(t, func(w http.ResponseWriter, _ *http.Request) {
				h := w.Header()
				h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["X-Ratelimit-Reset"] = []string{"70"}, []string{"9"}, []string{reset}
			}), late(10, 0)).get("/").is(t, 200, want)
		}
	})

	rule(t, "a gateway makes one set of an upstream's repeated lines, and adds to its IETF items", func(t *testing.T) {
		c := s.serve(t, gateway(t, func(w http.ResponseWriter, _ *http.Request) {
			h := w.Header()
			h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["X-Ratelimit-Reset"] = []string{"7", "99"}, []string{"2", "98"}, []string{"30", "60"}
			h["Ratelimit"], h["Ratelimit-Policy"] = []string{`"a";a=2`, `"b";a=98`}, []string{`"a";q=7`, `"b";q=99`}
		}), late(10, reply.XRateLimit|reply.IETF))
		want := theirs("2")
		want["ratelimit"], want["ratelimit-policy"] = `"a";a=2, "b";a=98, "api.1m";a=9;w=60;r=9;t=60`, `"a";q=7, "b";q=99, "api.1m";q=10;w=60`
		c.get("/").is(t, 200, want)
	})

	rule(t, "Late stacks with other limiters by the same rule", func(t *testing.T) {
		c := s.serve(t, gateway(t, limitedUpstream), late(100, reply.PerLimit|reply.XRateLimit), limitWith(frozen(perMinute(1)), Config{Headers: reply.NoHeaders}))
		want := theirs("3")
		want["limit-1m"], want["remaining-1m"], want["reset-1m"] = "100", "99", "60"
		c.get("/?left=3").is(t, 200, want)
		c.get("/").is(t, 429, fields{"retry-after": "60"})

		c = s.serve(t, gateway(t, limitedUpstream), limit(frozen(perMinute(100))), late(50, 0))
		c.get("/?left=3").is(t, 200, theirs("3"))
		c.get("/?left=60").is(t, 200, ours("50", "48"))
	})

	rule(t, "an outer limiter's set is not taken for an upstream's", func(t *testing.T) {
		s.serve(t, gateway(t, limitedUpstream), limit(frozen(perMinute(100))), late(5, 0)).get("/?status=429").is(t, 429, ours("5", "4"))
		for _, style := range []reply.Headers{reply.XRateLimit, reply.IETF} {
			c := s.serve(t, gateway(t, func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusEarlyHints) // after which ReverseProxy clears the header
				w.WriteHeader(http.StatusOK)
			}), limit(frozen(perMinute(3))), late(100, style))
			if s.OnNetHTTP() { // fasthttp's client does not expect a 103
				assert.Equal(t, "2", c.get("/").fields()["remaining"])
			}
		}
	})

	rule(t, "a gateway sends one valid set whatever the upstream's dialect", func(t *testing.T) {
		c := s.serve(t, gateway(t, func(w http.ResponseWriter, _ *http.Request) {
			h := w.Header()
			h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["X-Ratelimit-Reset"] = []string{"7, 7;w=60"}, []string{"3"}, []string{"30"}
			h["Ratelimit"], h["Ratelimit-Policy"] = []string{"limit=7, remaining=3, reset=30"}, []string{"7;w=60"}
		}), limit(frozen(perMinute(100))), late(10, reply.XRateLimit|reply.IETF))
		c.get("/").is(t, 200, fields{
			"limit": "7, 7;w=60", "remaining": "3", "reset": "30",
			"ratelimit": `"api.1m";a=9;w=60;r=9;t=60`, "ratelimit-policy": `"api.1m";q=10;w=60`,
		})
	})

	rule(t, "an OnRefused that flushes first sends the refusal's status", func(t *testing.T) {
		s.needNetHTTP(t)
		s.serve(t, hello, limitWith(frozen(perMinute(1)), Config{OnRefused: func(c Context, _ reply.Refusal) error {
			c.(HTTPContext).Writer().(http.Flusher).Flush()
			return nil
		}})).expect("/", 200, 429)
	})

	rule(t, "Late leaves the headers of an inner limiter whose OnRefused returns an error", func(t *testing.T) {
		inner := Config{Cost: costInQuery, OnRefused: func(Context, reply.Refusal) error { return StatusError(403) }}
		c := s.serve(t, hello, late(3, 0), limitWith(frozen(perMinute(9)), inner))
		c.expect("/?cost=5", 200)
		c.get("/?cost=5").leaves(t, 403, "4")
	})

	rule(t, "a flush sends the late headers", func(t *testing.T) {
		s.needNetHTTP(t)
		s.serve(t, func(c Context) error {
			c.(HTTPContext).Writer().(http.Flusher).Flush()
			return nil
		}, late(5, 0)).get("/").is(t, 200, ours("5", "4"))
	})

	rule(t, "a stream has its late headers before it ends", func(t *testing.T) {
		events := make(chan string, 1)
		events <- "data: first\n\n"
		end := sync.OnceFunc(func() { close(events) })
		defer end()
		handler := func(c Context) error { return c.Stream(events) }
		if s.OnNetHTTP() { // Fiber's proxy waits for the whole body
			handler = gateway(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_ = Stream(w, events)
			})
		}
		c := s.serve(t, handler, late(5, 0))
		res, err := c.http.Do(c.request(http.MethodGet, "/", ""))
		require.NoError(t, err)
		defer res.Body.Close()
		body := bufio.NewReader(res.Body)
		line, err := body.ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "data: first\n", line)
		assert.Equal(t, ours("5", "4"), response{header: res.Header}.fields())
		end()
		_, err = io.Copy(io.Discard, body)
		assert.NoError(t, err)
	})

	rule(t, "a WebSocket upgrade has one set of late headers", func(t *testing.T) {
		handler, want := Handler(func(c Context) error { return c.Upgrade("hello") }), ours("5", "4")
		if s.OnNetHTTP() { // Fiber's proxy cannot upgrade
			want = theirs("3")
			handler = gateway(t, func(w http.ResponseWriter, r *http.Request) {
				header := http.Header{"X-Ratelimit-Limit": {"7"}, "X-Ratelimit-Remaining": {"3"}, "X-Ratelimit-Reset": {"30"}}
				_ = upgradeWith(w, r, header, "hello")
			})
		}
		want["ratelimit"], want["ratelimit-policy"] = `"api.1m";a=4;w=60;r=4;t=60`, `"api.1m";q=5;w=60`
		c := s.serve(t, handler, late(5, reply.XRateLimit|reply.IETF))
		assert.Equal(t, want, c.upgrade("/").fields())
	})

	rule(t, "NewCheck panics on Late", func(t *testing.T) {
		assert.Contains(t, panicOf(func() { s.NewCheck(perMinute(1), Config{Headers: reply.Late}) }), "reply.Late")
	})
}
