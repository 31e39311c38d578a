package recipes

import (
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestAShadowLimitOnlyTells(t *testing.T) {
	limiter := core.MustNew(core.Config{Limits: []core.Limit{
		core.FixedWindow(100, time.Hour),           // enforced today
		core.SlidingWindow(15, time.Hour).Shadow(), // the candidate
	}})
	for i := range 20 {
		d, err := limiter.Allow(t.Context(), "acme")
		require.NoError(t, err)
		assert.True(t, d.Allowed)
		assert.Equal(t, i >= 15, d.Shadowed == "1h-shadow")
	}
}

func TestLimitsAsText(t *testing.T) {
	var settings struct {
		Limits       []core.Limit
		OnStoreError core.FailureMode
	}
	err := json.Unmarshal([]byte(`{
		"limits": ["sliding 5/15m per-member ban=1h", "calendar 5000/day"],
		"onStoreError": "closed"
	}`), &settings)
	require.NoError(t, err)
	assert.Equal(t, core.FailClosed, settings.OnStoreError)
	assert.Equal(t,
		fmt.Sprint([]core.Limit{core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(time.Hour), core.Daily(5000, nil)}),
		fmt.Sprint(settings.Limits))
}

func TestARefusalByOneLimitSpendsNothingOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := core.MustNew(core.Config{Limits: []core.Limit{
			core.TokenBucket(5, time.Second),
			core.Daily(100, nil),
		}})
		for range 100 {
			_, err := limiter.Allow(t.Context(), "acme")
			require.NoError(t, err)
		}
		usage, err := limiter.Usage(t.Context(), "acme")
		require.NoError(t, err)
		assert.Equal(t, int64(95), usage[1].Remaining)
	})
}
