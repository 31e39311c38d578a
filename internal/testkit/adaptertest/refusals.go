package adaptertest

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// isProblem demands the default refusal, whole, so that nothing can leak into it.
func (r response) isProblem(t *testing.T, status int, detail string) {
	t.Helper()
	assert.Equal(t, status, r.status, "status")
	assert.Equal(t, []string{"application/problem+json"}, r.header["Content-Type"])
	assert.JSONEq(t, fmt.Sprintf(`{"type":"about:blank","title":%q,"status":%d,"detail":%q}`, http.StatusText(status), status, detail), r.body)
}

const notAdmitted = "The request could not be admitted. Try again later."

func (s suite) refusals(t *testing.T) {
	for detail, used := range map[string]core.Limit{
		"The rate limit is used up.": core.TokenBucket(1, time.Hour), "The daily quota is used up.": core.Daily(1, nil),
		"The weekly quota is used up.": core.Weekly(1, nil), "The monthly quota is used up.": core.Monthly(1, nil),
	} {
		rule(t, "a refusal tells a quota from a rate: "+detail, func(t *testing.T) {
			limits := []core.Limit{perMinute(9), used, core.Monthly(9, nil).Named("other")}
			planned := frozen(limits...)
			for _, m := range []Middleware{limit(frozen(limits...)), limitWith(perMinute(9), Config{LimiterFor: func(Context) *core.Limiter { return planned }})} {
				c := s.serve(t, hello, m)
				c.expect("/", 200)
				assert.Contains(t, c.get("/").body, `"detail":"`+detail+`"`)
			}
		})
	}

	rule(t, "a refusal is 429 with a problem, and nothing inside it runs", func(t *testing.T) {
		handler, calls := counted()
		c := s.serve(t, handler, limit(frozen(perMinute(1))), before(func(c Context) { c.SetHeader("Inner", "ran") }))
		assert.Equal(t, "hello", c.get("/").body)
		res := c.get("/")
		res.isProblem(t, 429, "The rate limit is used up.")
		assert.Empty(t, res.header.Get("Inner"))
		assert.Equal(t, 1, calls())
	})

	rule(t, "a refused HEAD or unread body leaves the next request whole", func(t *testing.T) {
		c := s.serve(t, hello, limit(frozen(perMinute(1))))
		c.expect("/", 200)
		c.do(c.request(http.MethodHead, "/", "")).leaves(t, 429, "0")
		c.post("unread").leaves(t, 429, "0")
		c.get("/").isProblem(t, 429, "The rate limit is used up.")
	})

	for _, tc := range []struct {
		cost   string
		status int
		detail string
	}{
		{"4", 429, "The request costs more than the rate limit ever allows."},
		{"9223372036854775807", 429, "The request costs more than the rate limit ever allows."},
		{"-1", 400, "The request's cost is not valid."},
	} {
		rule(t, fmt.Sprintf("a cost of %s out of 3 is %d without Retry-After, and spends nothing", tc.cost, tc.status), func(t *testing.T) {
			handler, calls := counted()
			c := s.serve(t, handler, limitWith(frozen(perMinute(3)), Config{Cost: costInQuery}))
			res := c.get("/?cost=" + tc.cost)
			res.isProblem(t, tc.status, tc.detail)
			assert.Empty(t, res.fields())
			assert.Zero(t, calls())
			c.get("/?cost=1").leaves(t, 200, "2")
		})
	}

	rule(t, "OnRefused writes every refusal, after the headers are set", func(t *testing.T) {
		var refusals record[reply.Refusal]
		handler, calls := counted()
		c := s.serve(t, handler, limitWith(frozen(perMinute(1)), Config{
			Cost: costInQuery,
			OnRefused: func(c Context, r reply.Refusal) error {
				refusals.add(r)
				return c.Reply(418, "slow down")
			},
		}))
		c.expect("/?cost=1", 200)
		res := c.get("/?cost=1")
		res.is(t, 418, fields{"limit": "1", "remaining": "0", "reset": unix(60), "retry-after": "60"})
		assert.Equal(t, "slow down", res.body)
		assert.NotEqual(t, reply.ContentType, res.header.Get("Content-Type"))
		c.expect("/?cost=2", 418)
		c.expect("/?cost=-1", 418)
		assert.Equal(t, 1, calls())

		got := refusals.all()
		require.Len(t, got, 3)
		over := core.Decision{Name: "1m", Limit: 1, RetryAfter: time.Minute, ResetAfter: time.Minute}
		assert.Equal(t, reply.Refusal{Decision: over, Status: 429}, got[0])
		assert.Equal(t, 429, got[1].Status)
		assert.ErrorIs(t, got[1].Err, core.ErrCostTooHigh)
		assert.Equal(t, 400, got[2].Status)
		assert.ErrorContains(t, got[2].Err, "-1")
	})

	rule(t, "an error from OnRefused goes to the error handler", func(t *testing.T) {
		c := s.serve(t, hello, limitWith(frozen(perMinute(1)), Config{
			OnRefused: func(Context, reply.Refusal) error { return StatusError(403) },
		}))
		c.expect("/", 200)
		c.get("/").leaves(t, 403, "0")
	})

	for _, l := range []core.Limit{perMinute(10), core.SlidingWindow(10, time.Minute), core.TokenBucket(10, time.Minute), core.Monthly(10, nil)} {
		rule(t, fmt.Sprintf("%v admits exactly 10 of 40 parallel requests", l), func(t *testing.T) {
			c := s.serve(t, hello, limit(frozen(l)))
			assert.Equal(t, map[int]int{200: 10, 429: 30}, tally(t, c.together(40, ""), 40))
		})
	}
}
