package core_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

const (
	mostUnits     int64 = 1_000_000_000_000
	longestPeriod       = 366 * 24 * time.Hour
)

func TestBadLimitIsAnErrorThatNamesTheValue(t *testing.T) {
	type badLimit struct {
		limit core.Limit
		want  string
	}
	token := core.TokenBucket(10, time.Second)
	cases := []badLimit{
		{core.Limit{}, "the zero Limit"},
		{core.Limit{}.Named("api").Shadow(), "the zero Limit"},
		{core.Daily(0, nil), "n is 0"},
		{core.Monthly(-3, nil), "n is -3"},
		{core.TokenBucket(0, time.Second).Shadow(), "n is 0"},
		{core.TokenBucket(0, time.Second).Named("login"), "name=login"},
		{core.FixedWindow(10, time.Second).WithBurst(20), "window cannot have a burst (20)"},
		{core.SlidingWindow(10, time.Second).WithBurst(10), "window cannot have a burst (10)"},
		{core.Daily(10, nil).WithBurst(0), "window cannot have a burst (0)"},
		{core.Monthly(10, nil).WithBurst(1), "window cannot have a burst (1)"},
		{token.Named(`a"b`), `"a\"b"`},
		{token.Named("a\r\nb"), `"a\r\nb"`},
		{token.Named("café"), `"café"`},
		{token.Named("a b"), `"a b"`},
		{token.Named("\xff"), `"\xff"`},
		{token.Named(strings.Repeat("a", 65)), "at most 64"},
		{token.Named(strings.Repeat("a", 1<<20)), "at most 64"},
	}
	buckets := []func(int64, time.Duration) core.Limit{core.TokenBucket, core.LeakyBucket}
	for _, bucket := range buckets {
		cases = append(cases,
			badLimit{bucket(10, time.Second).WithBurst(0), "burst is 0"},
			badLimit{bucket(10, time.Second).WithBurst(-1), "burst is -1"},
			badLimit{bucket(mostUnits, time.Second).WithBurst(mostUnits + 1), "burst is 1000000000001"},
			badLimit{bucket(1, longestPeriod).WithBurst(11), "burst of 11 takes over 10 years"},
			badLimit{bucket(1, longestPeriod).WithBurst(mostUnits), "over 10 years"},
		)
	}
	for _, algorithm := range append(buckets, core.FixedWindow, core.SlidingWindow) {
		cases = append(cases,
			badLimit{algorithm(0, time.Second), "n is 0"},
			badLimit{algorithm(-1, time.Second), "n is -1"},
			badLimit{algorithm(mostUnits+1, time.Second), "n is 1000000000001"},
			badLimit{algorithm(math.MinInt64, time.Second), "n is -9223372036854775808"},
			badLimit{algorithm(1, 0), "period is 0s"},
			badLimit{algorithm(1, 60), "period is 60ns"},
			badLimit{algorithm(1, -time.Second), "period is -1s"},
			badLimit{algorithm(1, time.Millisecond-1), "period is 999.999µs"},
			badLimit{algorithm(1, longestPeriod+1), "period is 8784h0m0.000000001s"},
			badLimit{algorithm(1, math.MaxInt64), "period is 2562047h"},
		)
	}

	base := limiterOf(token)
	for _, c := range cases {
		l, err := core.New(core.Config{Limits: []core.Limit{core.Monthly(1, nil).Named("good"), c.limit}})
		require.ErrorContains(t, err, c.want)
		assert.Nil(t, l)
		assert.Less(t, len(err.Error()), 500, "an error stays short")
		assert.NotContains(t, err.Error(), "\n", "an error stays on one line")

		_, planErr := base.Plan(c.limit)
		assert.Equal(t, err, planErr)
		_, resolveErr := core.Resolve(c.limit)
		assert.Equal(t, err, resolveErr)
	}
}

func TestLimitsAtTheEdgeOfTheRangeWork(t *testing.T) {
	for _, n := range []int64{1, mostUnits} {
		for _, per := range []time.Duration{time.Millisecond, longestPeriod} {
			underEveryKind(t, n, per, func(t *testing.T, limit core.Limit) {
				l := limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: noon}), limit)
				assert.True(t, decide(t, l, "k", n).Allowed, limit.String())
				assert.False(t, decide(t, l, "k", 1).Allowed, limit.String())
			})
		}
	}
	slowest := limiterIn(core.NewMemoryStore(core.MemoryConfig{Now: noon}), core.TokenBucket(1, longestPeriod).WithBurst(10))
	assert.Equal(t, 10*longestPeriod, decide(t, slowest, "k", 10).ResetAfter)
}

func TestLimitNames(t *testing.T) {
	hourly := core.FixedWindow(1, time.Hour)
	longest := strings.Repeat("a", 64)
	for want, limit := range map[string]core.Limit{
		"1500us":             core.TokenBucket(1, 1500*time.Microsecond),
		"1001us":             core.TokenBucket(1, time.Millisecond+1),
		"500ms":              core.TokenBucket(1, 500*time.Millisecond),
		"1500ms":             core.SlidingWindow(1, 1500*time.Millisecond),
		"90s":                core.LeakyBucket(1, 90*time.Second),
		"15m":                core.FixedWindow(1, 15*time.Minute),
		"24h":                core.FixedWindow(1, 24*time.Hour),
		"day":                core.Daily(1, nil),
		"month":              core.Monthly(1, nil),
		"1h":                 hourly.Named(""),
		"1h-shadow":          hourly.Shadow(),
		"1h-requests":        hourly.PerRequest(),
		"1h-requests-shadow": hourly.Shadow().PerRequest(),
		"Api_v1.x-y":         hourly.Named("Api_v1.x-y").Shadow().PerRequest(),
		longest:              hourly.Named(longest),
	} {
		assert.Equal(t, want, limiterOf(limit).Rules()[0].Name)
	}
}

func TestLimitCapacities(t *testing.T) {
	for limit, want := range map[core.Limit]int64{
		core.FixedWindow(7, time.Minute):                  7,
		core.SlidingWindow(7, time.Minute):                7,
		core.TokenBucket(7, time.Minute):                  7,
		core.TokenBucket(7, time.Minute).WithBurst(2):     2,
		core.LeakyBucket(7, time.Minute).WithBurst(20):    20,
		core.LeakyBucket(5, time.Second):                  50,
		core.LeakyBucket(100, time.Minute):                16,
		core.LeakyBucket(6, time.Hour):                    1,
		core.LeakyBucket(mostUnits, time.Millisecond):     mostUnits,
		core.TokenBucket(1, time.Second).WithBurst(1_000): 1_000,
	} {
		assert.Equal(t, want, limiterOf(limit).Rules()[0].Capacity, limit.String())
	}
}

func TestRulesDescribeTheLimitsInOrder(t *testing.T) {
	tokyo := time.FixedZone("Tokyo", 9*60*60)
	l := limiterOf(core.TokenBucket(3, time.Millisecond+1).WithBurst(5), core.Daily(7, nil), core.Monthly(9, tokyo).Shadow())
	want := []core.Rule{
		{Name: "1001us", Kind: core.KindToken, N: 3, Capacity: 5, Period: 1001 * time.Microsecond},
		{Name: "day", Kind: core.KindDaily, N: 7, Capacity: 7, Location: time.UTC},
		{Name: "month-shadow", Kind: core.KindMonthly, N: 9, Capacity: 9, Location: tokyo, Shadow: true},
	}
	assert.Equal(t, want, l.Rules())
	clear(l.Rules())
	assert.Equal(t, want, l.Rules(), "the caller gets a copy")
}
