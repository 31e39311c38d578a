package redisstore_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

func counterKey(key, counter string) string {
	return fmt.Sprintf("sluice:v1:{%x}:api:%s", sha256.Sum256([]byte(key)), counter)
}

// counterKeys returns the names of all that a server holds, but for the count of replicas.
func counterKeys(t *testing.T, client *redis.Client) []string {
	return slices.DeleteFunc(client.Keys(t.Context(), "*").Val(), testredis.IsCensus)
}

func everyKind() []core.Limit {
	return []core.Limit{
		core.FixedWindow(10, time.Minute), core.SlidingWindow(10, time.Hour), core.TokenBucket(7, 10*time.Second),
		core.LeakyBucket(3, time.Second), core.Daily(10, nil), core.Monthly(10, nil),
	}
}

func clocked(client redis.UniversalClient) (*redisstore.Store, *testclock.Clock) {
	clock := testclock.New(time.UnixMicro(1700000000123456))
	return redisstore.New(client, redisstore.Config{Now: clock.Now, Timeout: longTimeout}), clock
}

// fixture reads a format's keys and values. A fixture is never changed: every
// later version must read it.
func fixture(t testing.TB, version string) map[string]string {
	text, err := os.ReadFile("testdata/format-" + version + ".txt")
	require.NoError(t, err)
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		value, err := hex.DecodeString(fields[1])
		require.NoError(t, err)
		values[fields[0]] = string(value)
	}
	return values
}

// history is what the fixtures hold.
func history(t *testing.T, store core.Store, clock *testclock.Clock) {
	l := strict(store, everyKind()...)
	allow(t, l, "acme")
	clock.Advance(2 * time.Minute)
	allow(t, l, "acme")
	allow(t, l, "acme")
}

func TestWritesFormatV1(t *testing.T) {
	client := testredis.Start(t).Client(t)
	store, clock := clocked(client)
	history(t, store, clock)
	got := map[string]string{}
	for _, key := range counterKeys(t, client) {
		got[key] = client.Get(t.Context(), key).Val()
	}
	assert.Equal(t, fixture(t, "v1"), got)
}

func TestReadsFormatV1(t *testing.T) {
	client := testredis.Start(t).Client(t)
	require.NoError(t, client.MSet(t.Context(), fixture(t, "v1")).Err())
	store, clock := clocked(client)
	clock.Advance(2 * time.Minute)
	usage, err := strict(store, everyKind()...).Usage(t.Context(), "acme")
	require.NoError(t, err)
	const toMidnight = time.Hour + 44*time.Minute + 39_876_544*time.Microsecond
	assert.Equal(t, []core.Usage{
		{Name: "1m", Limit: 10, Remaining: 8, Used: 2, ResetAfter: time.Minute},
		{Name: "1h", Limit: 10, Remaining: 7, Used: 3, ResetAfter: time.Hour},
		{Name: "10s", Limit: 7, Remaining: 5, Used: 2, ResetAfter: 2_857_143 * time.Microsecond},
		{Name: "1s", Limit: 30, Remaining: 28, Used: 2, ResetAfter: 666_667 * time.Microsecond},
		{Name: "day", Limit: 10, Remaining: 7, Used: 3, ResetAfter: toMidnight},
		{Name: "month", Limit: 10, Remaining: 7, Used: 3, ResetAfter: 16*24*time.Hour + toMidnight},
	}, usage)
}

func memberLimits() []core.Limit {
	return []core.Limit{core.FixedWindow(10, time.Minute), core.FixedWindow(2, time.Minute).PerMember().WithBan(time.Hour)}
}

func TestWritesMembersAndBlocks(t *testing.T) {
	client := testredis.Start(t).Client(t)
	store, _ := clocked(client)
	l := strict(store, memberLimits()...)
	for _, member := range []string{"", "", "", "ada", "bob"} {
		allow(t, l.Member(member), "acme")
	}
	require.NoError(t, l.Member("bob").Block(t.Context(), "acme", 2*time.Hour))
	require.NoError(t, l.Block(t.Context(), "acme", time.Minute))
	got := map[string]string{}
	for _, key := range counterKeys(t, client) {
		got[key] = client.Get(t.Context(), key).Val()
	}
	assert.Equal(t, fixture(t, "v1-members"), got)
	assert.InDelta(t, time.Hour+time.Minute, client.PTTL(t.Context(), counterKey("acme", "block")).Val(), float64(longTimeout))
}

func TestReadsMembersAndBlocks(t *testing.T) {
	client := testredis.Start(t).Client(t)
	require.NoError(t, client.MSet(t.Context(), fixture(t, "v1-members")).Err())
	store, _ := clocked(client)
	for member, want := range map[string]string{"": "4 2 1h0m0s", "ada": "4 1 1m0s", "bob": "4 1 2h0m0s", "eve": "4 0 1m0s"} {
		usage, err := strict(store, memberLimits()...).Member(member).Usage(t.Context(), "acme")
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(usage[0].Used, usage[1].Used, usage[1].BlockedFor), member)
	}
}

func TestReadsWeeklyCountersAndLeases(t *testing.T) {
	client := testredis.Start(t).Client(t)
	require.NoError(t, client.MSet(t.Context(), fixture(t, "v1-weekly")).Err())
	store, _ := clocked(client)
	usage, err := strict(store, core.Weekly(10, nil), core.InFlight(3)).Usage(t.Context(), "acme")
	require.NoError(t, err)
	const toMonday = 5*24*time.Hour + time.Hour + 46*time.Minute + 39_876_544*time.Microsecond
	assert.Equal(t, []core.Usage{
		{Name: "week", Limit: 10, Remaining: 6, Used: 4, ResetAfter: toMonday},
		{Name: "inflight", Limit: 3, Remaining: 2, Used: 1, ResetAfter: time.Second},
	}, usage)
}

func TestKeysSlightlyOutliveTheirCounters(t *testing.T) {
	client := testredis.Start(t).Client(t)
	withNow, _ := clocked(client)
	for grace, store := range map[time.Duration]*redisstore.Store{time.Second: open(client), time.Minute: withNow} {
		start := time.Now()
		allow(t, strict(store, core.FixedWindow(1, 1500*time.Millisecond)), grace.String())
		ttl := client.PTTL(t.Context(), counterKey(grace.String(), "1500ms:fixed:1500000")).Val()
		assert.InDelta(t, 1500*time.Millisecond+grace, ttl, float64(time.Since(start)+time.Millisecond))
	}
}

func TestGoesByTheServersClock(t *testing.T) {
	client := testredis.Start(t).Client(t)
	l := strict(open(client), core.Daily(1, nil), core.Monthly(5, nil))
	before := client.Time(t.Context()).Val()
	a, err := l.Admit(t.Context(), "a", 1, core.AdmitOptions{})
	require.NoError(t, err)
	assert.WithinRange(t, a.At, before.Add(-time.Millisecond), client.Time(t.Context()).Val().Add(time.Millisecond))
	assert.WithinDuration(t, a.At.Truncate(24*time.Hour).Add(24*time.Hour), a.At.Add(a.ResetAfter), 0)
}

// The server picks the window from renewals that the client has worked out by its own clock.
func TestRenewsAtAnAnchorByTheServersClock(t *testing.T) {
	client := testredis.Start(t).Client(t)
	for _, quota := range []core.Limit{core.Daily(1, nil), core.Weekly(1, nil), core.Monthly(1, nil)} {
		anchor := client.Time(t.Context()).Val().Add(time.Hour)
		a, err := strict(open(client), quota.From(anchor)).Admit(t.Context(), "a", 1, core.AdmitOptions{})
		require.NoError(t, err)
		assert.WithinDuration(t, anchor, a.At.Add(a.ResetAfter), 0, quota)
	}
	assert.EqualValues(t, 1, client.Exists(t.Context(), counterKey("a", "week:weekly:0")).Val())
}

// At one minute past midnight, this zone's clocks went back an hour.
func TestDayThatEndsTwice(t *testing.T) {
	zone, err := time.LoadLocation("America/St_Johns")
	require.NoError(t, err)
	store, clock := clocked(testredis.Start(t).Client(t))
	clock.Set(time.Date(1990, time.October, 28, 2, 31, 0, 0, time.UTC))
	l := strict(store, core.Daily(1, zone))
	allow(t, l, "a")
	assert.Equal(t, 59*time.Minute, allow(t, l, "a").RetryAfter)
}

func TestBadConfig(t *testing.T) {
	client := testredis.Start(t).Client(t)
	assert.Panics(t, func() { redisstore.New(nil, redisstore.Config{}) })
	assert.Panics(t, func() { redisstore.New(client, redisstore.Config{Timeout: -1}) })
	store, clock := clocked(client)
	clock.Set(time.Time{})
	assert.ErrorContains(t, fails(t, strict(store, everyKind()...), "a"), "Config.Now")
}

func TestForeignValuesAreReplaced(t *testing.T) {
	client := testredis.Start(t).Client(t)
	l := hourly(client, longTimeout)
	require.NoError(t, client.LPush(t.Context(), counterKey("list", "1h:fixed:3600000000"), "x").Err())
	require.NoError(t, client.Set(t.Context(), counterKey("text", "1h:fixed:3600000000"), "Wrong, 17 letters", 0).Err())
	var wg sync.WaitGroup
	keys := []string{"list", "text", "clean"}
	for i := range 30 {
		wg.Go(func() {
			_, err := l.Allow(t.Context(), keys[i%3])
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	for _, key := range keys {
		assert.EqualValues(t, 989, allow(t, l, key).Remaining, key)
	}
}

func FuzzStoredValue(f *testing.F) {
	values := fixture(f, "v1")
	maps.Copy(values, fixture(f, "v1-members"))
	for _, value := range values {
		f.Add([]byte(value))
		f.Add([]byte(value[:1] + strings.Repeat("\xff", len(value)-1))) // not numbers
	}
	client := testredis.Start(f).Client(f)
	store, clock := clocked(client)
	clock.Advance(2 * time.Minute)
	l := strict(store, everyKind()...)
	f.Fuzz(func(t *testing.T, value []byte) {
		for key := range values {
			require.NoError(t, client.Set(t.Context(), key, value, 0).Err())
		}
		ticket, err := l.Reserve(t.Context(), "acme", 2)
		require.NoError(t, err)
		d := ticket.Decision()
		require.True(t, d.Remaining >= 0 && d.Remaining <= d.Limit && d.Delay >= 0, "%+v", d)
		require.True(t, d.RetryAfter >= 0 && d.RetryAfter <= d.ResetAfter, "%+v", d)
		require.NoError(t, ticket.Settle(t.Context(), 50))
		require.NoError(t, ticket.Settle(t.Context(), 0))
	})
}
