package core_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

// hourlyLimits are n limits of 10 units, over 1 to n hours.
func hourlyLimits(n int) []core.Limit {
	limits := make([]core.Limit, n)
	for i := range limits {
		limits[i] = core.FixedWindow(10, time.Duration(i+1)*time.Hour)
	}
	return limits
}

func TestBadConfigIsAnErrorThatNamesTheValue(t *testing.T) {
	one := hourlyLimits(1)
	token := core.TokenBucket(1, time.Minute)
	for want, cfg := range map[string]core.Config{
		"1 to 8 limits, but has 0":    {},
		"1 to 8 limits, but has 9":    {Limits: hourlyLimits(9)},
		"Name is required":            {Limits: one, Store: newFaultyStore()},
		`Name "a.b"`:                  {Limits: one, Name: "a.b"},
		`Name "a\nb"`:                 {Limits: one, Name: "a\nb"},
		`Name "{é}"`:                  {Limits: one, Name: "{é}"},
		"at most 64":                  {Limits: one, Name: strings.Repeat("a", 65)},
		"OnStoreError is -1":          {Limits: one, OnStoreError: -1},
		"OnStoreError is 3":           {Limits: one, OnStoreError: 3},
		"Replicas is -2":              {Limits: one, Replicas: -2},
		"nil or zero MemoryStore":     {Limits: one, Name: "a", Store: (*core.MemoryStore)(nil)},
		"make it with NewMemoryStore": {Limits: one, Name: "a", Store: new(core.MemoryStore)},
		"MaxKeys is 2, but one key":   {Limits: hourlyLimits(3), Name: "a", Store: core.NewMemoryStore(core.MemoryConfig{MaxKeys: 2})},
		`named "1m" too`:              {Limits: []core.Limit{token, core.SlidingWindow(5, 60*time.Second)}},
		`named "API" too`:             {Limits: []core.Limit{token.Named("api"), core.Daily(1, nil).Named("API")}},
		"tell them apart with Named":  {Limits: []core.Limit{token.Named("day").Shadow(), core.Daily(1, nil)}},
		"only one leaky bucket":       {Limits: []core.Limit{core.LeakyBucket(1, time.Second), core.LeakyBucket(9, time.Minute)}},
	} {
		t.Run(want, func(t *testing.T) {
			l, err := core.New(cfg)
			require.ErrorContains(t, err, want)
			assert.Nil(t, l)
			assert.PanicsWithError(t, err.Error(), func() { core.MustNew(cfg) })
		})
	}
}

func TestLimitsThatMayStandTogether(t *testing.T) {
	leaky := core.LeakyBucket(60, time.Minute)
	token := core.TokenBucket(60, time.Minute)
	for name, limits := range map[string][]core.Limit{
		"eight":                   hourlyLimits(8),
		"one period, named apart": {token, token.Named("other")},
		"a limit and its kin":     {token, token.Shadow(), token.PerRequest()},
		"a shadow leaky bucket":   {leaky.Shadow(), leaky, leaky.Shadow().Named("later")},
	} {
		l, err := core.New(core.Config{Limits: limits})
		require.NoError(t, err, name)
		assert.True(t, decide(t, l, "k", 1).Allowed, name)
	}
}

func TestLimiterName(t *testing.T) {
	assert.Equal(t, "default", limiterOf(hourlyLimits(1)...).Name())

	plan, err := core.MustNew(core.Config{Name: "Api_v-1", Limits: hourlyLimits(1)}).Plan(hourlyLimits(2)...)
	require.NoError(t, err)
	assert.Equal(t, "Api_v-1", plan.Name())
}

func TestResolve(t *testing.T) {
	limit := core.FixedWindow(1, time.Hour)

	t.Run("a Limit gets a budget each time", func(t *testing.T) {
		for range 2 {
			l, err := core.Resolve(limit)
			require.NoError(t, err)
			assert.Equal(t, 1, admittedOf(t, l, "k", 3))
		}
	})
	t.Run("a Limiter is itself", func(t *testing.T) {
		want := limiterOf(limit)
		got, err := core.Resolve(want)
		require.NoError(t, err)
		assert.Same(t, want, got)
	})
	t.Run("nothing is an error", func(t *testing.T) {
		for _, policy := range []core.Policy{nil, (*core.Limiter)(nil), new(core.Limiter)} {
			_, err := core.Resolve(policy)
			assert.ErrorContains(t, err, "nil")
		}
	})
}

func TestTraits(t *testing.T) {
	members := limiterOf(core.InFlight(1).PerMember())
	assert.Equal(t, core.Traits{NeedsMember: true, InMemory: true, InFlight: true}, members.Traits())
	assert.Equal(t, core.Traits{InMemory: true, InFlight: true}, members.Member("ada").Traits())
	assert.Zero(t, limiterIn(newFaultyStore(), core.Daily(1, nil)).Traits())
}
