package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	reference "github.com/sluice/sluice/internal/model"
	"github.com/sluice/sluice/internal/testclock"
	"github.com/sluice/sluice/internal/timeline"
)

// clocked is a limiter on a controlled clock.
func clocked(start time.Time, limits ...core.Limit) (*core.Limiter, *testclock.Clock) {
	clock := testclock.New(start)
	store := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
	return core.MustNew(core.Config{Name: "test", Limits: limits, Store: store}), clock
}

func allowN(t require.TestingT, l *core.Limiter, cost int64) core.Decision {
	d, err := l.AllowN(context.Background(), "key", cost)
	require.NoError(t, err)
	return d
}

func TestAgreesWithTheModel(t *testing.T) {
	timeline.Check(t, func(t *rapid.T) {
		for range 4 {
			tl, clock := timeline.Draw(t), testclock.New(time.Time{})
			store := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
			tl.RequireSame(t, playModel(tl), tl.Play(t, "test", store, clock))
		}
	})
}

func TestRetryAfterIsTrueToTheMicrosecond(t *testing.T) {
	for kind := core.KindFixed; kind <= core.KindMonthly; kind++ {
		t.Run(kind.String(), func(t *testing.T) {
			timeline.Check(t, func(t *rapid.T) {
				s, other := timeline.DrawSpec(t, kind), timeline.DrawSpec(t, core.KindToken)
				l, clock := clocked(timeline.Start(t), s.Limit(), other.Limit().Named("other").PerRequest())
				for range 15 {
					clock.Advance(timeline.Gap(t, s))
					cost := timeline.Between(t, 0, s.Capacity, "cost")
					if d := allowN(t, l, cost); !d.Allowed {
						clock.Advance(d.RetryAfter - time.Microsecond)
						require.Equal(t, time.Microsecond, allowN(t, l, cost).RetryAfter)
						clock.Advance(time.Microsecond)
						require.True(t, allowN(t, l, cost).Allowed)
					}
				}
			})
		})
	}
}

// Unlike the model, this knows nothing of how units are merged.
func TestSlidingWindowKeepsItsPromise(t *testing.T) {
	timeline.Check(t, func(t *rapid.T) {
		s := timeline.DrawSpec(t, core.KindSliding)
		l, clock := clocked(timeline.Start(t), s.Limit())
		spent := map[time.Time]int64{}
		within := func(span time.Duration) (sum int64) {
			for at, units := range spent {
				if clock.Now().Sub(at) < span {
					sum += units
				}
			}
			return sum
		}
		for range 200 {
			clock.Advance(time.Duration(timeline.Between(t, 0, s.Period.Microseconds()/30, "gap")) * time.Microsecond)
			cost := timeline.Between(t, 1, max(s.N/20, 1), "cost")
			if allowN(t, l, cost).Allowed {
				spent[clock.Now()] += cost
				require.LessOrEqual(t, within(s.Period), s.N, "more than n in one span")
			} else {
				require.Greater(t, within(s.Period+s.Period/60)+cost, s.N, "a unit came back late")
			}
		}
	})
}

func TestWindowEndAgreesWithBruteForce(t *testing.T) {
	timeline.Check(t, func(t *rapid.T) {
		loc := timeline.Zone(t)
		at := timeline.Start(t).In(loc)
		if _, change := at.ZoneBounds(); !change.IsZero() {
			at = change
		}
		for hours := -30; hours <= 30; hours++ {
			for _, kind := range []core.Kind{core.KindDaily, core.KindMonthly} {
				r, at := core.Rule{Kind: kind, Location: loc}, at.Add(time.Duration(hours)*time.Hour)
				require.Equal(t, bruteWindowEnd(r, at).Unix(), r.WindowEnd(at).Unix(), "%v from %v", kind, at)
			}
		}
	})
}

// The tests below draw the same cases in every run. To search further:
//
//	go test ./core -run Property -rapid.checks=100000 -rapid.seed=$RANDOM

func TestPropertyAgreesWithModel(t *testing.T) {
	for name, kinds := range map[string][]core.Kind{
		"fixed":    {core.KindFixed},
		"sliding":  {core.KindSliding},
		"token":    {core.KindToken},
		"leaky":    {core.KindLeaky},
		"calendar": {core.KindDaily, core.KindMonthly},
		"mixed":    nil,
	} {
		t.Run(name, func(t *testing.T) {
			reference.Check(t, 100, func(t *rapid.T) {
				tl := reference.Timelines(kinds...).Draw(t, "timeline")
				require.NoError(t, reference.Verify(tl, reference.Play(t, tl, memoryOnClock)))
			})
		})
	}
}

// A test's clock may well start at the Unix epoch, or at the zero Time.
func TestPropertyHoldsAtAnyDate(t *testing.T) {
	reference.Check(t, 60, func(t *rapid.T) {
		tl := reference.Timelines().Draw(t, "timeline")
		tl.Start = rapid.SampledFrom([]time.Time{
			time.Unix(0, 0), time.UnixMicro(-1), {}, time.Date(9000, time.January, 1, 0, 0, 0, 0, time.UTC),
		}).Draw(t, "start")
		require.NoError(t, reference.Verify(tl, reference.Play(t, tl, memoryOnClock)))
	})
}

func TestPropertyDirectPathMatchesInterface(t *testing.T) {
	reference.Check(t, 60, func(t *rapid.T) {
		tl := reference.Timelines().Draw(t, "timeline")
		require.Equal(t, reference.Play(t, tl, memoryOnClock), reference.Play(t, tl, wrappedMemoryOnClock))
	})
}

func TestPropertyRetryAfterIsTrue(t *testing.T) {
	retries := 0
	reference.Check(t, 200, func(t *rapid.T) {
		tl := reference.Timelines().Draw(t, "timeline")
		player := reference.NewPlayer(t, tl, memoryOnClock)
		wait := func(d time.Duration) bool { // false at the end of the player's time
			return player.Do(reference.Op{Verb: reference.Move, By: d}).Op.By == d
		}
		for i, op := range tl.Ops {
			first := player.Do(op)
			if first.Decision.RetryAfter == 0 || !wait(first.Decision.RetryAfter-time.Microsecond) {
				continue
			}
			early := player.Do(first.Op).Decision
			require.False(t, early.Allowed, "op %d passes a microsecond before its RetryAfter", i)
			require.Equal(t, time.Microsecond, early.RetryAfter, "op %d", i)
			if wait(time.Microsecond) {
				require.True(t, player.Do(first.Op).Decision.Allowed, "op %d is refused after its RetryAfter", i)
				retries++
			}
		}
	})
	require.Positive(t, retries, "no timeline had a refusal")
}

func TestPropertyWindowEndMatchesSearch(t *testing.T) {
	reference.Check(t, 1000, func(t *rapid.T) {
		zone := reference.Zones().Draw(t, "zone")
		requireWindowEnds(t, zone, reference.Instants(zone).Draw(t, "instant"))
	})
}
