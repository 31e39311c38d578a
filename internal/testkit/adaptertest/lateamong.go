package adaptertest

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// lateAmongOthers holds the rules by which Late tells other limiters' headers, and their refusals, from a handler's.
func (s suite) lateAmongOthers(t *testing.T) {
	perHour := func(n int64, style reply.Headers) Middleware {
		return limitWith(frozen(core.FixedWindow(n, time.Hour).Named("hour")), Config{Headers: reply.PerLimit | style})
	}
	for _, n := range [][2]int64{{100, 5}, {5, 100}} {
		rule(t, fmt.Sprintf("of limits of one name, %d outside and %d inside, the tighter shows on any reply", n[0], n[1]), func(t *testing.T) {
			for _, target := range []string{"/", "/?status=429", "/?error=429"} {
				res := s.serve(t, obey, perHour(n[0], 0), perHour(n[1], reply.Late)).get(target)
				assert.Equal(t, fields{"limit-hour": "5", "remaining-hour": "4", "reset-hour": "3600"}, res.fields(), target)
			}
		})
	}

	rule(t, "of limits of one name, the tighter shows with and without Late, if another limit refuses", func(t *testing.T) {
		both := func(a, b core.Limit, style reply.Headers) Middleware {
			return limitWith(frozen(a, b), Config{Headers: reply.PerLimit | style})
		}
		hour := func(n int64) core.Limit { return core.FixedWindow(n, time.Hour).Named("hour") }
		for _, style := range []reply.Headers{0, reply.Late} {
			c := s.serve(t, hello, perHour(100, 0), perHour(50, style), limitWith(frozen(perMinute(1)), Config{Headers: reply.NoHeaders}))
			c.expect("/", 200)
			c.get("/").is(t, 429, fields{"limit-hour": "50", "remaining-hour": "48", "reset-hour": "3600", "retry-after": "60"})

			c = s.serve(t, hello, both(hour(2), core.Daily(50, nil), style), both(hour(100), perMinute(1), 0))
			c.expect("/", 200)
			got := c.get("/").fields()
			assert.Equal(t, []string{"0", "0"}, []string{got["remaining-hour"], got["remaining-1m"]})

			c = s.serve(t, func(c Context) error {
				c.SetHeader("Cache-Control", "no-store")
				return obey(c)
			}, perHour(100, 0), perHour(5, style))
			assert.Equal(t, "4", c.get("/?status=429").fields()["remaining-hour"])
		}
	})

	rule(t, "a handler that says no-store and Retry-After is no limiter", func(t *testing.T) {
		for _, target := range []string{"/?status=202", "/?status=303", "/?status=409", "/?status=503", "/?error=503"} {
			res := s.serve(t, func(c Context) error {
				c.SetHeader("Cache-Control", "no-store")
				c.SetHeader("Retry-After", "7")
				return obey(c)
			}, late(5, 0)).get(target)
			assert.Equal(t, fields{"limit": "5", "remaining": "4", "reset": unix(60), "retry-after": "7"}, res.fields(), target)
		}
	})

	rule(t, "nor is an upstream that says so, unless it answers 429", func(t *testing.T) {
		c := s.serve(t, gateway(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("Retry-After", "7")
			limitedUpstream(w, r)
		}), late(5, 0))
		c.get("/?left=50").leaves(t, 200, "4")
		c.get("/?status=429").is(t, 429, fields{"retry-after": "7"})
	})

	for name, onRefused := range map[string]func(Context, reply.Refusal) error{
		"200":      func(c Context, _ reply.Refusal) error { return c.Reply(200, "later") },
		"503":      func(c Context, _ reply.Refusal) error { return c.Reply(503, "later") },
		"an error": func(Context, reply.Refusal) error { return StatusError(403) },
	} {
		rule(t, "an inner refusal that is answered with "+name+" has the same headers as without Late", func(t *testing.T) {
			for _, style := range []reply.Headers{reply.XRateLimit, reply.NoHeaders} {
				cfg := Config{Headers: style, OnRefused: onRefused}
				check := s.NewCheck(frozen(perMinute(9)), cfg)
				checking := func(c Context) error {
					if _, ok, err := check(c, "", 5); !ok {
						return err
					}
					return hello(c)
				}
				cfg.Cost = func(Context) int64 { return 5 }
				want := fields{"retry-after": "60"}
				if style == reply.XRateLimit {
					want["limit"], want["remaining"], want["reset"] = "9", "4", unix(60)
				}
				for _, c := range []*client{
					s.serve(t, hello, limit(frozen(perMinute(3))), limitWith(frozen(perMinute(9)), cfg)),
					s.serve(t, hello, late(3, 0), late(4, 0), limitWith(frozen(perMinute(9)), cfg)),
					s.serve(t, hello, limit(frozen(perMinute(3))), late(4, 0), limitWith(frozen(perMinute(9)), cfg)),
					s.serve(t, checking, late(3, 0)),
				} {
					c.expect("/", 200)
					assert.Equal(t, want, c.get("/").fields())
				}
			}
		})
	}

	rule(t, "a refusing limit shows its own headers, even beside a tighter one of its name", func(t *testing.T) {
		for _, style := range []reply.Headers{0, reply.Late} {
			inner := limitWith(frozen(core.FixedWindow(9, time.Hour).Named("hour")), Config{Headers: reply.PerLimit, Cost: costInQuery})
			c := s.serve(t, hello, perHour(3, style), inner)
			c.expect("/?cost=5", 200)
			assert.Equal(t, "4", c.get("/?cost=5").fields()["remaining-hour"])
		}
	})

	rule(t, "an inner refusal for another cause than a limit has the usual headers", func(t *testing.T) {
		inner := Config{Cost: costInQuery, OnRefused: func(c Context, _ reply.Refusal) error { return c.Write("no") }}
		c := s.serve(t, hello, late(5, 0), limitWith(frozen(perMinute(9)), inner))
		c.get("/?cost=-1").leaves(t, 400, "4")
	})

	rule(t, "only those of an upstream's IETF items stay that are in our draft's form", func(t *testing.T) {
		const policy, state = `"api.1m";q=5;w=60`, `"api.1m";a=4;w=60;r=4;t=60`
		for _, tc := range []struct {
			policies, states      []string
			wantPolicy, wantState string
		}{
			{[]string{"100;w=60"}, nil, policy, state},
			{[]string{"100;w=60", `"up"; q=7; w=1`}, []string{`"up"; r=3; t=1`, "limit=100, remaining=9"}, `"up"; q=7; w=1, ` + policy, `"up"; r=3; t=1, ` + state},
			{nil, []string{`"API.1m";r=3`}, `"api.1m-2";q=5;w=60`, `"API.1m";r=3, "api.1m-2";a=4;w=60;r=4;t=60`},
			{[]string{`"up";l=100;w=60`}, []string{`"open;r=1`}, policy, state},
		} {
			s.serve(t, gateway(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header()["Ratelimit-Policy"], w.Header()["Ratelimit"] = tc.policies, tc.states
			}), late(5, reply.IETF)).get("/").is(t, 200, fields{"ratelimit-policy": tc.wantPolicy, "ratelimit": tc.wantState})
		}
	})
}
