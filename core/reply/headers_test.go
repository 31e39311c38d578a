package reply_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

func limiter(name string, limits ...core.Limit) *core.Limiter {
	return core.MustNew(core.Config{Name: name, Limits: limits})
}

func perMinute(n int64) core.Limit { return core.FixedWindow(n, time.Minute) }

// allowed is a decision of a limit named "1m", at Unix second 1000.
func allowed(limit, remaining int64, reset time.Duration) *core.Admission {
	return &core.Admission{
		Decision: core.Decision{Allowed: true, Name: "1m", Limit: limit, Remaining: remaining, ResetAfter: reset},
		At:       time.Unix(1000, 0),
	}
}

func refused(limit, remaining int64, reset, retry time.Duration) *core.Admission {
	a := allowed(limit, remaining, reset)
	a.Allowed, a.RetryAfter = false, retry
	return a
}

func xRateLimit(limit, remaining, reset string) http.Header {
	return http.Header{"X-Ratelimit-Limit": {limit}, "X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": {reset}}
}

// foreign is a reply.Header that is no http.Header, and so takes the slow path.
type foreign struct{ http.Header }

// write returns what the admissions leave in one header, by either path.
func write(t *testing.T, style reply.Headers, admissions ...*core.Admission) http.Header {
	t.Helper()
	native, other := http.Header{}, foreign{http.Header{}}
	l := limiter("api", perMinute(10))
	for _, a := range admissions {
		style.Write(native, l, a)
		style.Write(other, l, a)
	}
	assert.Equal(t, native, other.Header)
	return native
}

func TestRetryAfterRoundsUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		0: "1", time.Microsecond: "1", time.Second: "1", time.Second + time.Microsecond: "2", 3660 * 24 * time.Hour: "316224000",
	} {
		assert.Equal(t, http.Header{"Retry-After": {want}}, write(t, reply.NoHeaders, refused(1, 0, wait, wait)), wait)
	}
}

func TestResetRoundsTheInstantUp(t *testing.T) {
	a := allowed(10, 9, 600*time.Millisecond)
	for offset, want := range map[time.Duration]string{0: "1001", 400_000: "1001", 400_001: "1002"} {
		a.At = time.Unix(1000, 0).Add(offset * time.Microsecond)
		assert.Equal(t, xRateLimit("10", "9", want), write(t, reply.XRateLimit, a))
		assert.Equal(t, xRateLimit("10", "9", "1"), write(t, reply.XRateLimitDelta, a))
	}
}

func TestSpansCountFromTheEndOfADelay(t *testing.T) {
	a := allowed(10, 7, 30*time.Second)
	a.Delay = 20 * time.Second
	assert.Equal(t, xRateLimit("10", "7", "1030"), write(t, reply.XRateLimit, a))
	assert.Equal(t, xRateLimit("10", "7", "10"), write(t, reply.XRateLimitDelta, a))
	assert.Equal(t, `"api.1m";a=7;w=10;r=7;t=10`, write(t, reply.IETF, a).Get("RateLimit"))

	a.Delay = time.Minute
	assert.Equal(t, xRateLimit("10", "7", "0"), write(t, reply.XRateLimitDelta, a))
}

func TestDeltaWinsOverUnixSeconds(t *testing.T) {
	assert.Equal(t, xRateLimit("10", "9", "60"), write(t, reply.XRateLimit|reply.XRateLimitDelta, allowed(10, 9, time.Minute)))
}

func TestNoBindingLimitWritesNothing(t *testing.T) {
	assert.Empty(t, write(t, reply.XRateLimit|reply.IETF, &core.Admission{Decision: core.Decision{Allowed: true}}))
}

func TestStackedInEitherOrder(t *testing.T) {
	for name, tc := range map[string]struct{ tight, loose *core.Admission }{
		"fewest units, as numbers": {allowed(20, 9, time.Minute), allowed(15, 10, time.Hour)},
		"then the longest reset":   {allowed(20, 9, time.Minute), allowed(15, 9, time.Second)},
	} {
		assert.Equal(t, xRateLimit("20", "9", "1060"), write(t, 0, tc.tight, tc.loose), name)
		assert.Equal(t, xRateLimit("20", "9", "1060"), write(t, 0, tc.loose, tc.tight), name)
	}
}

func TestUnreadableEarlierHeadersAreReplaced(t *testing.T) {
	h := xRateLimit("many", "some", "soon")
	reply.XRateLimit.Write(h, limiter("api", perMinute(10)), allowed(10, 9, time.Minute))
	assert.Equal(t, xRateLimit("10", "9", "1060"), h)
}

func TestAddingALineLeavesOtherHeadersAlone(t *testing.T) {
	h := write(t, 0, allowed(10, 9, time.Minute))
	h.Add("X-RateLimit-Limit", "99")
	assert.Equal(t, "9", h.Get("X-RateLimit-Remaining"))
}

func TestIETFPolicy(t *testing.T) {
	h := http.Header{}
	reply.IETF.Write(h, limiter("api",
		perMinute(1_000_000_000_000),
		core.TokenBucket(2, 500*time.Millisecond).WithBurst(9),
		core.SlidingWindow(3, 1500*time.Millisecond),
		core.Daily(4, nil),
		core.Monthly(5, nil).Named("quota"),
		perMinute(6).Shadow(),
	), allowed(10, 9, time.Minute))
	assert.Equal(t, http.Header{
		"Ratelimit-Policy": {`"api.1m";q=1000000000000;w=60, "api.500ms";q=2;w=1, "api.1500ms";q=3;w=2, "api.day";q=4;w=86400, "api.quota";q=5`},
		"Ratelimit":        {`"api.1m";a=9;w=60;r=9;t=60`},
	}, h)
}

func TestIETFPolicyOfAnchoredQuotas(t *testing.T) {
	h, anchor := http.Header{}, time.Date(2026, time.January, 31, 9, 30, 0, 0, time.UTC)
	reply.IETF.Write(h, limiter("api", core.Weekly(4, nil).From(anchor), core.Monthly(5, nil).From(anchor)), allowed(10, 9, time.Minute))
	assert.Equal(t, `"api.week";q=4;w=604800, "api.month";q=5`, h.Get("RateLimit-Policy"))
}

func TestIETFNamesDifferInMoreThanCase(t *testing.T) {
	h := http.Header{}
	for _, name := range []string{"api", "API", "Api", "pi"} {
		reply.IETF.Write(h, limiter(name, perMinute(1)), allowed(1, 0, time.Minute))
	}
	assert.Equal(t, `"api.1m";q=1;w=60, "API.1m-2";q=1;w=60, "Api.1m-3";q=1;w=60, "pi.1m";q=1;w=60`, h.Get("RateLimit-Policy"))
}
