package adaptertest

import (
	"maps"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

func (s suite) headers(t *testing.T) {
	rule(t, "Remaining counts down and stays at 0", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(perMinute(3))))
		for _, remaining := range []string{"2", "1", "0"} {
			c.get("/").is(t, 200, fields{"limit": "3", "remaining": remaining, "reset": unix(60)})
		}
		for range 2 {
			c.get("/").is(t, 429, fields{"limit": "3", "remaining": "0", "reset": unix(60), "retry-after": "60"})
		}
	})

	for wait, seconds := range map[time.Duration]int{200 * time.Millisecond: 1, 1200 * time.Millisecond: 2, 2 * time.Second: 2} {
		rule(t, "a wait of "+wait.String()+" is rounded up, and the retry passes", func(t *testing.T) {
			w := newWorld()
			c := s.serve(t, hello, limit(w.limiter("api", core.TokenBucket(1, wait))))
			c.expect("/", 200)
			c.get("/").is(t, 429, fields{"limit": "1", "remaining": "0", "reset": unix(seconds), "retry-after": strconv.Itoa(seconds)})
			w.Advance(time.Duration(seconds) * time.Second)
			c.expect("/", 200)
		})
	}

	rule(t, "Retry-After is the rest of a fixed window", func(t *testing.T) {
		w := newWorld()
		c := s.serve(t, hello, limit(w.limiter("api", perMinute(10))))
		for range 10 {
			c.expect("/", 200)
		}
		w.Advance(20 * time.Second)
		c.get("/").is(t, 429, fields{"limit": "10", "remaining": "0", "reset": unix(60), "retry-after": "40"})
	})

	x, delta := fields{"limit": "6", "remaining": "0", "reset": unix(6)}, fields{"limit": "6", "remaining": "0", "reset": "6"}
	for _, tc := range []struct {
		name  string
		style reply.Headers
		want  fields
	}{
		{"the zero style", 0, x},
		{"XRateLimit", reply.XRateLimit, x},
		{"XRateLimitDelta", reply.XRateLimitDelta, delta},
		{"IETF", reply.IETF, nil},
		{"XRateLimit with IETF", reply.XRateLimit | reply.IETF, x},
		{"XRateLimitDelta with IETF", reply.XRateLimitDelta | reply.IETF, delta},
		{"NoHeaders", reply.NoHeaders, nil},
	} {
		rule(t, tc.name+" tells a bucket's reset from its Retry-After", func(t *testing.T) {
			c := s.serve(t, hello, limitWith(frozen(core.TokenBucket(1, time.Second).WithBurst(6)), Config{Headers: tc.style}))
			want := func(item string) fields {
				f := fields{}
				maps.Copy(f, tc.want)
				if tc.style&reply.IETF != 0 {
					f["ratelimit-policy"], f["ratelimit"] = `"api.1s";q=1;w=1`, item
				}
				return f
			}
			c.expect("/", 200, 200, 200, 200, 200)
			c.get("/").is(t, 200, want(`"api.1s";a=0;w=1;r=0;t=1`))
			refused := want(`"api.1s";a=0;w=1;r=0;t=1`)
			refused["retry-after"] = "1"
			c.get("/").is(t, 429, refused)
		})
	}

	rule(t, "IETF lists every enforced limit, and reports the binding one", func(t *testing.T) {
		l := frozen(perMinute(100), core.Daily(8, nil), perMinute(1).Shadow())
		s.serve(t, hello, limitWith(l, Config{Headers: reply.IETF})).get("/").is(t, 200, fields{
			"ratelimit-policy": `"api.1m";q=100;w=60, "api.day";q=8;w=86400`,
			"ratelimit":        `"api.day";a=7;w=57600;r=7;t=57600`,
		})
	})

	rule(t, "shadow limits alone neither refuse nor show", func(t *testing.T) {
		w := newWorld()
		c := s.serve(t, hello, limitWith(w.limiter("api", perMinute(1).Shadow()), Config{Headers: reply.XRateLimit | reply.IETF}))
		c.get("/").is(t, 200, fields{})
		c.get("/").is(t, 200, fields{})
		assert.Equal(t, "1m-shadow", w.events.all()[1].Decision.Shadowed)
	})

	rule(t, "a handler's error carries the headers", func(t *testing.T) {
		c := s.serve(t, obey, limit(frozen(perMinute(5))))
		c.get("/?error=401").is(t, 401, fields{"limit": "5", "remaining": "4", "reset": unix(60)})
	})

	rule(t, "a preflight counts, and a refusal keeps the CORS headers", func(t *testing.T) {
		cors := before(func(c Context) { c.SetHeader("Access-Control-Allow-Origin", "*") })
		c := s.serve(t, hello, cors, limit(frozen(perMinute(1))))
		c.do(c.request(http.MethodOptions, "/", "", "Origin: https://app.example", "Access-Control-Request-Method: GET")).leaves(t, 200, "0")
		res := c.get("/")
		assert.Equal(t, 429, res.status)
		assert.Equal(t, "*", res.header.Get("Access-Control-Allow-Origin"))
	})
}
