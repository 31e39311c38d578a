package adaptertest

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
)

// layers holds the rules for life among caches, servers and other middleware.
func (s suite) layers(t *testing.T) {
	rule(t, "no refusal can be cached, whatever outer middleware said", func(t *testing.T) {
		cacheable := before(func(c Context) {
			c.SetHeader("Cache-Control", "public, max-age=300")
			c.SetHeader("CDN-Cache-Control", "max-age=300")
			c.SetHeader("X-Accel-Expires", "300")
		})
		for _, onRefused := range []func(Context, reply.Refusal) error{nil, func(c Context, r reply.Refusal) error { return c.Reply(r.Status, "") }} {
			c := s.serve(t, hello, cacheable, limitWith(frozen(perMinute(1)), Config{Cost: costInQuery, OnRefused: onRefused, Headers: reply.NoHeaders}))
			assert.Equal(t, "public, max-age=300", c.get("/?cost=1").header.Get("Cache-Control"))
			for _, cost := range []string{"1", "2", "-1"} {
				h := c.get("/?cost=" + cost).header
				assert.Equal(t, []string{"no-store"}, h["Cache-Control"], "a cost of %s", cost)
				assert.Empty(t, h.Get("CDN-Cache-Control")+h.Get("X-Accel-Expires"))
			}
		}
	})

	rule(t, "a refusal loses each header that speaks to caches, and no other", func(t *testing.T) {
		for _, name := range []string{"Expires", "CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires"} {
			c := s.serve(t, hello, before(func(c Context) {
				c.SetHeader(name, "300")
				c.SetHeader("X-Trace", "7")
			}), limit(frozen(perMinute(1))))
			assert.Equal(t, "300", c.get("/").header.Get(name))
			h := c.get("/").header
			assert.Empty(t, h.Values(name), name)
			assert.Equal(t, []string{"no-store", "7"}, append(h["Cache-Control"], h["X-Trace"]...))
		}
	})

	for _, body := range []string{"slow down", ""} {
		rule(t, "an OnRefused that sets no status sends the refusal's, with the body "+body, func(t *testing.T) {
			c := s.serve(t, hello, limitWith(frozen(perMinute(1)), Config{Cost: costInQuery, OnRefused: func(c Context, _ reply.Refusal) error {
				if body == "" {
					return nil
				}
				return c.Write(body)
			}}))
			c.expect("/?cost=1", 200, 429)
			res := c.get("/?cost=-1")
			assert.Equal(t, 400, res.status)
			assert.Equal(t, body, res.body)
		})
	}

	rule(t, "a delay that would outlast the server's WriteTimeout is 429 at once", func(t *testing.T) {
		s.needNetHTTP(t)
		l := frozen(hourly())
		app := oneRoute(hello, limit(l))
		app.WriteTimeout = time.Hour
		s.start(t, listen(t), app).expect("/", 200, 429)
		assert.EqualValues(t, 2, left(t, l))
	})

	rule(t, "Value takes a JSON number, and logs once a type that is no key", func(t *testing.T) {
		type claim struct{}
		var log logs
		w := newWorld()
		c := s.serve(t, hello, before(func(c Context) {
			var value any = 1234567.0
			if number(c, "bad") > 0 {
				value = struct{ Secret string }{"hunter2"}
			}
			c.SetContext(context.WithValue(c.Context(), claim{}, value))
		}), limitWith(w.limiter("api", perMinute(9)), Config{Key: keyfuncs.FirstOf(keyfuncs.Value(claim{}), keyfuncs.IP()), Logger: log.logger()}))
		c.expect("/", 200)
		assert.Empty(t, log.all())
		c.expect("/?bad=1", 200, 200)
		assert.Equal(t, []string{"1234567", "~2:127.0.0.1", "~2:127.0.0.1"}, w.keys())
		require.Len(t, log.all(), 1)
		assert.Contains(t, log.text(), "Secret string")
		assert.NotContains(t, log.text(), "hunter2")
	})

	s.leavingARefusal(t)
}

func (s suite) leavingARefusal(t *testing.T) {
	for name, c := range map[string]struct {
		inner func(t *testing.T) (Handler, []Middleware)
		left  int64
	}{
		"an inner limiter's refusal is given back": {func(t *testing.T) (Handler, []Middleware) {
			inner := frozen(perMinute(1))
			require.NoError(t, inner.Block(t.Context(), "127.0.0.1", time.Hour))
			return hello, []Middleware{limit(inner)}
		}, 5},
		"a wait in an inner limiter's queue is given back": {func(t *testing.T) (Handler, []Middleware) {
			inner := frozen(hourly())
			_, err := inner.Allow(t.Context(), "127.0.0.1")
			require.NoError(t, err)
			return hello, []Middleware{limit(inner)}
		}, 5},
		"a check's refusal counts, since its handler ran": {func(*testing.T) (Handler, []Middleware) {
			check := s.NewCheck(perMinute(1), Config{})
			return func(c Context) error {
				_, _, err := check(c, "", 2)
				return err
			}, nil
		}, 4},
		"a handler's own 429 counts": {func(*testing.T) (Handler, []Middleware) {
			return func(c Context) error { return c.Reply(http.StatusTooManyRequests, "") }, nil
		}, 4},
	} {
		rule(t, "after the client has left, "+name, func(t *testing.T) {
			s.needNetHTTP(t)
			first, second, running := frozen(perMinute(5)), frozen(perMinute(5)), make(chan struct{})
			cfg := Config{Count: func(status int) bool { return status != http.StatusTooManyRequests }}
			outermost, done := finishing()
			handler, inner := c.inner(t)
			use := []Middleware{outermost, limitWith(first, cfg), limitWith(second, cfg), before(func(c Context) {
				close(running)
				<-c.Context().Done()
			})}
			s.serve(t, handler, append(use, inner...)...).leave(running)
			receive(t, done)
			assert.Equal(t, []int64{c.left, c.left}, []int64{left(t, first), left(t, second)})
		})
	}
}
