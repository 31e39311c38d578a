package manual

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

func TestTheWorkedTimelinesAreWhatALimiterAnswers(t *testing.T) {
	page := readAll(t, "docs/algorithms.md")["docs/algorithms.md"]
	// The last code before each table is its limit, as text.
	timelines := regexp.MustCompile("`([^`]+)`[^`\n]*\n\n\\| Time .*\n.*\n((?:\\|.*\n)+)").FindAllStringSubmatch(page, -1)
	require.Len(t, timelines, 4)
	for _, timeline := range timelines {
		limit, err := core.ParseLimit(timeline[1])
		require.NoError(t, err)
		start := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
		clock := testclock.New(start)
		store := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
		limiter := core.MustNew(core.Config{Name: "docs", Limits: []core.Limit{limit}, Store: store})

		for row := range strings.Lines(timeline[2]) {
			cells := strings.Split(strings.TrimPrefix(row, "| "), " | ")
			at, err := time.ParseDuration(cells[0])
			require.NoError(t, err)
			cost, err := strconv.ParseInt(cells[1], 10, 64)
			require.NoError(t, err)
			clock.Set(start.Add(at))
			d, err := limiter.AllowN(t.Context(), "key", cost)
			require.NoError(t, err)
			assert.Equal(t, []string{answer(d), fmt.Sprint(d.Remaining)}, cells[2:4], "%v: %s", limit, row)
		}
	}
}

func answer(d core.Decision) string {
	switch {
	case !d.Allowed:
		return "retry in " + d.RetryAfter.String()
	case d.Delay > 0:
		return "delayed " + d.Delay.String()
	}
	return "admitted"
}
