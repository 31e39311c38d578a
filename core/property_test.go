package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testclock"
	"github.com/sluice/sluice/internal/timeline"
)

// clocked is a limiter on a controlled clock.
func clocked(start time.Time, limits ...core.Limit) (*core.Limiter, *testclock.Clock) {
	clock := testclock.New(start)
	store := core.NewMemoryStore(core.MemoryConfig{Now: clock.Now})
	return core.MustNew(core.Config{Name: "test", Limits: limits, Store: store}), clock
}

func allowN(t require.TestingT, l *core.Limiter, key string, cost int64) core.Decision {
	d, err := l.AllowN(context.Background(), key, cost)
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
					if d := allowN(t, l, "key", cost); !d.Allowed {
						clock.Advance(d.RetryAfter - time.Microsecond)
						require.Equal(t, time.Microsecond, allowN(t, l, "key", cost).RetryAfter)
						clock.Advance(time.Microsecond)
						require.True(t, allowN(t, l, "key", cost).Allowed)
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
			if allowN(t, l, "key", cost).Allowed {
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
