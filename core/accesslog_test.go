package core_test

import (
	"errors"
	"io/fs"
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

// The log is the Apache sample of the elastic/examples repository, which is no
// part of this one. The counts come from a separate program, in exact fractions.
func TestAccessLogGivesTheIndependentCounts(t *testing.T) {
	log, err := os.ReadFile("../../shared/logs/apache_combined.log")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the sample access log is not beside this checkout")
	}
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
	require.Len(t, requests, 10_000)
	slices.SortStableFunc(requests, func(a, b request) int { return a.at.Compare(b.at) })

	type refusals struct{ requests, clients int }
	for limit, want := range map[core.Limit]refusals{
		core.FixedWindow(5, 10*time.Second):              {672, 57},
		core.SlidingWindow(5, 10*time.Second):            {757, 61},
		core.TokenBucket(5, 10*time.Second):              {413, 35},
		core.LeakyBucket(5, 10*time.Second).WithBurst(5): {413, 35}, // admits what the token bucket does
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
