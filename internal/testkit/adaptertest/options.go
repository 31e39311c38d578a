package adaptertest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func skipInQuery(c Context) bool { return c.Request().Query("skip") != "" }

func (s suite) options(t *testing.T) {
	rule(t, "a skipped request is uncounted, has no headers and reaches no other option", func(t *testing.T) {
		var asked record[string]
		c := s.serve(t, hello, limitWith(frozen(perMinute(1)), Config{
			Skip:       skipInQuery,
			Key:        s.KeyFunc(func(Context) string { asked.add("Key"); return "k" }),
			Cost:       func(Context) int64 { asked.add("Cost"); return 1 },
			LimiterFor: func(Context) *core.Limiter { asked.add("LimiterFor"); return nil },
			Count:      func(int) bool { asked.add("Count"); return true },
		}))
		c.get("/?skip=1").is(t, 200, fields{})
		assert.Empty(t, asked.all())
		c.expect("/", 200)
		assert.ElementsMatch(t, []string{"Key", "Cost", "LimiterFor", "Count"}, asked.all(), "each is asked once")
		c.expect("/", 429)
		c.get("/?skip=1").is(t, 200, fields{})
	})

	rule(t, "a refused Cost spends nothing, and 0 needs a unit left", func(t *testing.T) {
		c := s.serve(t, hello, limitWith(frozen(perMinute(5)), Config{Cost: costInQuery}))
		c.get("/?cost=3").leaves(t, 200, "2")
		c.get("/?cost=5").leaves(t, 429, "2")
		c.get("/?cost=0").leaves(t, 200, "2")
		c.get("/?cost=2").leaves(t, 200, "0")
		c.get("/?cost=0").leaves(t, 429, "0")
	})

	rule(t, "a PerRequest limit counts 1 whatever the Cost", func(t *testing.T) {
		c := s.serve(t, hello, limitWith(frozen(perMinute(2).PerRequest(), perMinute(1000)), Config{Cost: costInQuery}))
		c.expect("/?cost=100", 200, 200, 429)
	})

	rule(t, "a change of plan applies at once and keeps what was used", func(t *testing.T) {
		free := frozen(core.FixedWindow(5, time.Hour))
		pro, err := free.Plan(core.FixedWindow(100, time.Hour))
		require.NoError(t, err)
		plans := map[string]*core.Limiter{"pro": pro}
		c := s.serve(t, hello, limitWith(free, Config{
			LimiterFor: func(c Context) *core.Limiter { return plans[c.Request().Query("plan")] },
		}))
		c.expect("/", 200, 200, 200, 200, 200, 429)
		c.get("/?plan=pro").is(t, 200, fields{"limit": "100", "remaining": "94", "reset": unix(3600)})
		c.get("/").is(t, 429, fields{"limit": "5", "remaining": "0", "reset": unix(3600), "retry-after": "3600"})
	})

	rule(t, "a limiter's limits are all or nothing", func(t *testing.T) {
		l := frozen(core.Daily(100, nil), core.TokenBucket(5, time.Second))
		c := s.serve(t, hello, limit(l))
		assert.Equal(t, map[int]int{200: 5, 429: 95}, tally(t, c.together(100, ""), 100))
		assert.EqualValues(t, 95, left(t, l))
	})

	rule(t, "Reset of the key as it is spelled unblocks a client", func(t *testing.T) {
		l := frozen(perMinute(1))
		c := s.serve(t, hello, limit(l))
		c.expect("/", 200, 429)
		require.NoError(t, l.Reset(t.Context(), "127.0.0.1"))
		c.expect("/", 200, 429)
	})
}
