package adaptertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

func (s suite) stacking(t *testing.T) {
	for name, n := range map[string][2]int64{"outside": {2, 100}, "inside": {100, 2}} {
		rule(t, "the tighter limiter "+name+" gives the one value of each header", func(t *testing.T) {
			c := s.serve(t, hello, limit(frozen(perMinute(n[0]))), limit(frozen(perMinute(n[1]))))
			c.get("/").is(t, 200, fields{"limit": "2", "remaining": "1", "reset": unix(60)})
			c.expect("/", 200)
			c.get("/").is(t, 429, fields{"limit": "2", "remaining": "0", "reset": unix(60), "retry-after": "60"})
		})
	}

	rule(t, "the limiter that refused gives the headers, even with more units left", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(core.FixedWindow(2, time.Hour))), limitWith(frozen(perMinute(10)), Config{Cost: costInQuery}))
		c.expect("/?cost=6", 200)
		c.get("/?cost=6").is(t, 429, fields{"limit": "10", "remaining": "4", "reset": unix(60), "retry-after": "60"})
	})

	rule(t, "a refusal never shows an outer limiter's units", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(perMinute(100))), limitWith(frozen(perMinute(1)), Config{Headers: reply.NoHeaders}))
		c.get("/").leaves(t, 200, "99")
		c.get("/").is(t, 429, fields{"retry-after": "60"})
	})

	rule(t, "nor does a cost that is too high", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(perMinute(100))), limitWith(frozen(perMinute(1)), Config{Cost: costInQuery}))
		c.get("/?cost=5").is(t, 429, fields{})
	})

	rule(t, "each counts what reaches it", func(t *testing.T) {
		outer, inner := frozen(perMinute(10)), frozen(perMinute(10))
		s.serve(t, hello, limit(outer), limit(frozen(perMinute(1))), limit(inner)).expect("/", 200, 429, 429)
		assert.EqualValues(t, 7, left(t, outer))
		assert.EqualValues(t, 9, left(t, inner))
	})

	rule(t, "Count can give back what an inner limiter refused", func(t *testing.T) {
		outer := frozen(perMinute(10))
		c := s.serve(t, hello, limitWith(outer, Config{Count: func(s int) bool { return s != 429 }}), limit(frozen(perMinute(1))))
		c.expect("/", 200, 429, 429)
		assert.EqualValues(t, 9, left(t, outer))
	})

	rule(t, "IETF items add up, and a repeated name gets a suffix", func(t *testing.T) {
		ietf := Config{Headers: reply.IETF}
		c := s.serve(t, hello, limitWith(frozen(perMinute(100)), ietf), limitWith(frozen(perMinute(2)), ietf))
		c.get("/").is(t, 200, fields{
			"ratelimit-policy": `"api.1m";q=100;w=60, "api.1m-2";q=2;w=60`,
			"ratelimit":        `"api.1m";a=99;w=60;r=99;t=60, "api.1m-2";a=1;w=60;r=1;t=60`,
		})
	})
}
