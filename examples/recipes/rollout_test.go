package recipes

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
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

func TestAnHourPassesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := core.MustNew(core.Config{Limits: []core.Limit{core.FixedWindow(1, time.Hour)}})
		start := time.Now()
		for range 2 {
			_, err := limiter.Wait(t.Context(), "acme")
			require.NoError(t, err)
		}
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestAClockOfYourOwn(t *testing.T) {
	limits := []core.Limit{core.FixedWindow(1, time.Hour)}
	var elapsed atomic.Int64
	start := time.Now()
	store := core.NewMemoryStore(core.MemoryConfig{
		Now: func() time.Time { return start.Add(time.Duration(elapsed.Load())) },
	})
	limiter := core.MustNew(core.Config{Name: "test", Limits: limits, Store: store})
	allowed := func() bool {
		d, err := limiter.Allow(t.Context(), "acme")
		require.NoError(t, err)
		return d.Allowed
	}
	assert.True(t, allowed())
	assert.False(t, allowed())
	elapsed.Add(int64(time.Hour)) // an hour later
	assert.True(t, allowed())
}
