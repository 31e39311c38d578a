package core_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// The counts come from a separate program, in exact fractions.
func TestAccessLogGivesTheIndependentCounts(t *testing.T) {
	log, err := os.ReadFile("../docs/sample.log")
	require.NoError(t, err)

	type request struct {
		client string
		at     time.Time
	}
	var requests []request
	for line := range strings.Lines(string(log)) {
		fields := strings.Fields(line)
		at, err := time.Parse("[02/Jan/2006:15:04:05 -0700]", fields[3]+" "+fields[4])
		require.NoError(t, err)
		requests = append(requests, request{fields[0], at})
	}
	require.Len(t, requests, 1571)
	slices.SortStableFunc(requests, func(a, b request) int { return a.at.Compare(b.at) })

	type refusals struct{ requests, clients int }
	for limit, want := range map[core.Limit]refusals{
		core.FixedWindow(3, 10*time.Second):              {417, 62},
		core.SlidingWindow(3, 10*time.Second):            {432, 66},
		core.TokenBucket(3, 10*time.Second):              {336, 23},
		core.LeakyBucket(3, 10*time.Second).WithBurst(3): {336, 23}, // admits what the token bucket does
	} {
		clock := testclock.New(requests[0].at)
		l := limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}), limit)
		refused, clients := 0, map[string]bool{}
		for _, r := range requests {
			clock.Set(r.at)
			if !decide(t, l, r.client, 1).Allowed {
				refused++
				clients[r.client] = true
			}
		}
		assert.Equal(t, want, refusals{refused, len(clients)}, limit.String())
	}
}
