package sizing

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const ms = time.Millisecond

// round starts five requests together after a long pause, and returns the size after the last has ended.
func round(s *Sizer, took time.Duration, size, running int) int {
	for range 4 {
		s.Ended(Stay{Start: time.Hour, End: time.Hour + took}, size, running)
	}
	end := time.Hour + max(100*ms, 2*took)
	return s.Ended(Stay{Start: end - took, End: end}, size, running)
}

func TestSizeAfterARound(t *testing.T) {
	for name, tc := range map[string]struct {
		took                time.Duration
		waited              bool
		size, running, want int
	}{
		"a gate that nobody waits for stays":           {10 * ms, false, 100, 100, 100},
		"it doubles at most":                           {10 * ms, true, 100, 100, 201},
		"also for requests that take no time":          {0, true, 100, 100, 201},
		"it grows by the root of what is to spare":     {64 * ms, true, 100, 100, 126},
		"at the target it grows by one":                {100 * ms, true, 100, 100, 101},
		"above the target it aims a tenth below":       {120 * ms, true, 101, 101, 75},
		"it halves at most":                            {290 * ms, true, 100, 100, 50},
		"slots that are not in use go at once":         {200 * ms, false, 1000, 100, 50},
		"it stays while the last cut has yet to work":  {200 * ms, true, 100, 400, 100},
		"and then goes no lower than that cut demands": {200 * ms, true, 100, 160, 80},
	} {
		s := New(100 * ms)
		if tc.waited {
			s.Waited()
		}
		assert.Equal(t, tc.want, round(s, tc.took, tc.size, tc.running), name)
	}
}

func TestARoundNeedsFiveRequestsATenthOfASecondAndTwiceTheirMean(t *testing.T) {
	for _, tc := range []struct {
		took, apart time.Duration
		endsWith    int
	}{{ms, time.Second, 5}, {ms, ms, 100}, {200 * ms, 10 * ms, 21}} {
		s, n := New(time.Second), 0
		s.Waited()
		for size := 10; size == 10; n++ {
			start := time.Hour + time.Duration(n)*tc.apart
			size = s.Ended(Stay{Start: start, End: start + tc.took}, size, size)
		}
		assert.Equal(t, tc.endsWith, n, "%+v", tc)
	}
}

func TestAStreamCountsForThreeTargets(t *testing.T) {
	s := New(100 * ms)
	s.Waited()
	s.Restart(time.Hour)
	s.Ended(Stay{Start: 0, End: time.Hour}, 100, 100)
	for range 3 {
		s.Ended(Stay{Start: time.Hour, End: time.Hour + 75*ms}, 100, 100)
	}
	assert.Equal(t, 75, s.Ended(Stay{Start: time.Hour + time.Second, End: time.Hour + 1075*ms}, 101, 101), "the mean is 120 ms")
	assert.Equal(t, 75, round(s, ms, 75, 75), "and nobody has waited in the next round")
}

func TestAnyTargetWillDo(t *testing.T) {
	for target, want := range map[time.Duration]int{1: 50, math.MaxInt64: 201} {
		s := New(target)
		s.Waited()
		assert.Equal(t, want, round(s, ms, 100, 100), target)
	}
}

func TestAGateDoesNotGrowIntoTheQueueForTheProcessor(t *testing.T) {
	for yielded, want := range map[time.Duration]int{0: 159, 40 * ms: 56} {
		s, size := New(100*ms), 100
		s.Waited()
		for start := range time.Duration(5) {
			size = s.Ended(Stay{Start: start * time.Second, End: start*time.Second + 40*ms, Yielded: yielded}, 100, 100)
		}
		assert.Equal(t, want, size)
	}
}
