package adaptertest

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

// hourly would hold a second request for an hour.
func hourly() core.Limit { return core.LeakyBucket(1, time.Hour).WithBurst(3) }

func (s suite) pacing(t *testing.T) {
	rule(t, "a Delay is waited out before the handler, and a full queue refuses", func(t *testing.T) {
		const gap = 40 * time.Millisecond
		var ran record[time.Time]
		c := s.serve(t, func(c Context) error {
			ran.add(time.Now())
			return hello(c)
		}, limit(frozen(core.LeakyBucket(1, gap).WithBurst(3))))
		for i := range 3 {
			sent := time.Now()
			c.get("/").leaves(t, 200, strconv.Itoa(2-i))
			assert.GreaterOrEqual(t, ran.all()[i].Sub(sent), time.Duration(i)*gap)
		}
		c.get("/").is(t, 429, fields{"limit": "3", "remaining": "0", "reset": unix(1), "retry-after": "1"})
	})

	rule(t, "a Delay within the deadline is served", func(t *testing.T) {
		s.serve(t, hello, deadline(time.Hour), limit(frozen(core.LeakyBucket(100, time.Second)))).expect("/", 200, 200)
	})

	rule(t, "a Delay past the deadline is 429 at once, and spends nothing", func(t *testing.T) {
		w := newWorld()
		l := w.limiter("api", hourly())
		handler, calls := counted()
		c := s.serve(t, handler, deadline(10*time.Minute), limit(l))
		c.expect("/", 200)
		res := c.get("/")
		res.leaves(t, 429, "2")
		wait, err := strconv.Atoi(res.fields()["retry-after"])
		require.NoError(t, err)
		assert.InDelta(t, 50*60, wait, patience.Seconds(), "Retry-After is when the Delay would fit")
		assert.Equal(t, 1, calls())
		assert.EqualValues(t, 2, left(t, l))
	})

	rule(t, "a context that ends in the queue is 503, and the handler never runs", func(t *testing.T) {
		l := frozen(hourly())
		handler, calls := counted()
		s.serve(t, handler, limit(l)).expect("/", 200)

		res := s.serve(t, handler, cancelled(), limit(l)).get("/")
		res.isProblem(t, 503, notAdmitted)
		assert.NotContains(t, res.fields(), "retry-after")

		refusals := make(chan reply.Refusal, 1)
		s.serve(t, handler, cancelled(), limitWith(l, Config{OnRefused: func(c Context, r reply.Refusal) error {
			refusals <- r
			return c.Reply(r.Status, "")
		}})).expect("/", 503)
		refusal := receive(t, refusals)
		assert.ErrorIs(t, refusal.Err, context.Canceled)
		assert.False(t, refusal.Allowed)
		assert.Equal(t, 1, calls())
	})

	rule(t, "requests whose contexts end in the queue leave no holes in it", func(t *testing.T) {
		l := frozen(core.LeakyBucket(1, 200*time.Millisecond).WithBurst(10))
		s.serve(t, hello, limit(l)).expect("/", 200)
		s.serve(t, hello, cancelled(), limit(l)).expect("/", slices.Repeat([]int{503}, 20)...)
		s.serve(t, hello, limit(l)).get("/").leaves(t, 200, "8")
	})

	rule(t, "a shadow leaky bucket holds nobody", func(t *testing.T) {
		s.serve(t, hello, limit(frozen(hourly().Shadow()))).expect("/", 200, 200, 200, 200)
	})
}
