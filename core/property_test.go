package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/model"
	"github.com/sluice/sluice/internal/testkit/seeded"
	"github.com/sluice/sluice/internal/testkit/testclock"
)

// The tests below draw the same cases in every run. To search further:
//
//	go test ./core -run Property -rapid.checks=100000 -rapid.seed=$RANDOM

func TestPropertyAgreesWithModel(t *testing.T) {
	for name, kinds := range map[string][]core.Kind{
		"fixed":    {core.KindFixed},
		"sliding":  {core.KindSliding},
		"token":    {core.KindToken},
		"leaky":    {core.KindLeaky},
		"calendar": {core.KindDaily, core.KindWeekly, core.KindMonthly},
		"mixed":    nil,
	} {
		t.Run(name, func(t *testing.T) {
			seeded.Check(t, 100, func(t *rapid.T) {
				tl := model.Timelines(kinds...).Draw(t, "timeline")
				require.NoError(t, model.Verify(tl, model.Play(t, tl, memoryOnClock)))
			})
		})
	}
}

// A test's clock may well start at the Unix epoch, or at the zero Time.
func TestPropertyHoldsAtAnyDate(t *testing.T) {
	seeded.Check(t, 60, func(t *rapid.T) {
		tl := model.Timelines().Draw(t, "timeline")
		tl.Start = rapid.SampledFrom([]time.Time{
			time.Unix(0, 0), time.UnixMicro(-1), {}, time.Date(9000, time.January, 1, 0, 0, 0, 0, time.UTC),
		}).Draw(t, "start")
		require.NoError(t, model.Verify(tl, model.Play(t, tl, memoryOnClock)))
	})
}

func TestPropertyDirectPathMatchesInterface(t *testing.T) {
	seeded.Check(t, 60, func(t *rapid.T) {
		tl := model.Timelines().Draw(t, "timeline")
		require.Equal(t, model.Play(t, tl, memoryOnClock), model.Play(t, tl, wrappedMemoryOnClock))
	})
}

func TestPropertyRetryAfterIsTrue(t *testing.T) {
	retries := 0
	seeded.Check(t, 200, func(t *rapid.T) {
		tl := model.Timelines().Draw(t, "timeline")
		player := model.NewPlayer(t, tl, memoryOnClock)
		wait := func(d time.Duration) bool { // false at the end of the player's time
			return player.Do(model.Op{Verb: model.Move, By: d}).Op.By == d
		}
		for i, op := range tl.Ops {
			first := player.Do(op)
			if first.Decision.RetryAfter == 0 || !wait(first.Decision.RetryAfter-time.Microsecond) {
				continue
			}
			early := player.Do(first.Op)
			require.False(t, early.Decision.Allowed, "op %d passes a microsecond before its RetryAfter", i)
			if early.Decision.Blocked && early.Before[0].BlockedFor == 0 {
				continue // coming early has earned a ban
			}
			require.Equal(t, time.Microsecond, early.Decision.RetryAfter, "op %d", i)
			if wait(time.Microsecond) {
				require.True(t, player.Do(first.Op).Decision.Allowed, "op %d is refused after its RetryAfter", i)
				retries++
			}
		}
	})
	require.Positive(t, retries, "no timeline had a refusal")
}

func TestPropertyWindowEndMatchesSearch(t *testing.T) {
	seeded.Check(t, 1000, func(t *rapid.T) {
		zone := model.Zones().Draw(t, "zone")
		at := model.Instants(zone).Draw(t, "instant")
		requireWindowEnds(t, zone, model.Anchors(zone, at).Draw(t, "anchor"), at)
	})
}

// Whatever the order of plans, a key gets at most the largest burst plus what
// the fastest rate refills. That must hold for every stretch of the timeline.
func TestPropertyNoMixOfPlansBeatsTheLargest(t *testing.T) {
	seeded.Check(t, 200, func(t *rapid.T) {
		clock := testclock.New(noon())
		store := memoryOnClock(clock.Now)
		bucket := rapid.SampledFrom([]func(int64, time.Duration) core.Limit{core.TokenBucket, core.LeakyBucket}).Draw(t, "kind")
		var plans []*core.Limiter
		var fastest, largest int64
		for range rapid.IntRange(2, 4).Draw(t, "plans") {
			n, burst := rapid.Int64Range(1, 50).Draw(t, "n"), rapid.Int64Range(3, 50).Draw(t, "burst")
			plans = append(plans, limiterIn(store, bucket(n, time.Second).WithBurst(burst)))
			fastest, largest = max(fastest, n), max(largest, burst)
		}
		var level int64 // of the one bucket that bounds them all, in thousandths of a unit
		for range 300 {
			gap, cost := rapid.SampledFrom([]int64{0, 0, 0, 1, 20, 300}).Draw(t, "ms"), rapid.Int64Range(0, 3).Draw(t, "cost")
			clock.Advance(time.Duration(gap) * time.Millisecond)
			level = max(level-gap*fastest, 0)
			d, err := rapid.SampledFrom(plans).Draw(t, "plan").AllowN(t.Context(), "k", cost)
			require.NoError(t, err)
			if d.Allowed {
				level += 1000 * cost
			}
			require.LessOrEqual(t, level, 1000*largest)
		}
	})
}
