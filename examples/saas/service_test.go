package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/testclock"
	"github.com/sluice/sluice/internal/testkit/testproc"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const desk = "support-secret"

type client struct {
	t   *testing.T
	url string
}

type answer struct {
	status int
	header http.Header
	body   string
}

// start serves at noon in Paris, on a controlled clock.
func start(t *testing.T, change ...func(*config)) (client, *testclock.Clock) {
	clock := testclock.New(time.Date(2026, 1, 5, 11, 0, 0, 0, time.UTC))
	cfg := config{
		store:      core.NewMemoryStore(core.MemoryConfig{Now: clock.Now}),
		perAddress: core.TokenBucket(1000, time.Minute), supportToken: desk,
	}
	for _, f := range change {
		f(&cfg)
	}
	handler, err := newService(cfg)
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return client{t, server.URL}, clock
}

func (c client) do(route, token, body string) answer {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	res, err := http.DefaultClient.Do(req)
	require.NoError(c.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	require.NoError(c.t, err)
	return answer{res.StatusCode, res.Header, string(text)}
}

// together sends n requests in parallel, and counts their statuses.
func (c client) together(n int, route, token, body string) map[int]int {
	statuses := make([]int, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { statuses[i] = c.do(route, token, body).status })
	}
	wg.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

func TestAnUpgradeAppliesAtOnceAndKeepsWhatWasUsed(t *testing.T) {
	c, _ := start(t)
	assert.Equal(t, map[int]int{200: 10, 429: 2}, c.together(12, "GET /api/items", "key-ada", ""))
	assert.Equal(t, 204, c.do("PUT /support/ada/plan/pro", desk, "").status)
	assert.Equal(t, "589", c.do("GET /api/items", "key-ada", "").header.Get("X-RateLimit-Remaining"))
	assert.Contains(t, c.do("GET /api/items", "key-eve", "").header.Get("RateLimit-Policy"), `"api.month";q=50000000`)
}

func TestQuotaShadowAndSupport(t *testing.T) {
	c, clock := start(t)
	for range 10 {
		assert.Equal(t, map[int]int{200: 10}, c.together(10, "GET /api/items", "key-ada", ""))
		clock.Advance(time.Minute)
	}
	assert.Equal(t, "42600", c.do("GET /api/items", "key-ada", "").header.Get("Retry-After"), "until midnight in Paris")

	metrics := c.do("GET /metrics", "", "").body
	assert.Contains(t, metrics, `sluice_decisions_total{limit="day",limiter="api",outcome="refused"} 1`+"\n")
	assert.Contains(t, metrics, `sluice_decisions_total{limit="1h-shadow",limiter="api",outcome="would-refuse"} 86`+"\n")
	assert.Contains(t, metrics, `sluice_store_keys{store="main"} 4`)

	assert.Equal(t, 401, c.do("DELETE /support/ada", "key-ada", "").status)
	assert.Contains(t, c.do("GET /support/ada", desk, "").body, "api.day: 0 of 100 left, all back in 11h50m0s")
	assert.Equal(t, 204, c.do("DELETE /support/ada", desk, "").status)
	assert.Equal(t, 200, c.do("GET /api/items", "key-ada", "").status)
}

func TestTrueCosts(t *testing.T) {
	c, clock := start(t)
	assert.Equal(t, "3 tokens\n", c.do("POST /api/complete", "key-bob", "a few words").body)
	assert.Contains(t, c.do("GET /support/bob", desk, "").body, "tokens.1m: 997 of 1000 left")
	assert.Equal(t, 200, c.do("POST /api/complete", "key-bob", strings.Repeat("word ", 5000)).status)
	assert.Equal(t, 429, c.do("POST /api/complete", "key-bob", "in debt").status)
	assert.Contains(t, c.do("GET /support/bob", desk, "").body, "api.1m: 598 of 600 left", "the plan gave the refusal back")
	clock.Advance(time.Minute)
	for i := range 21 {
		assert.Equal(t, i < 20, c.do("POST /api/complete", "key-bob", "short").status == 200)
	}
}

func TestFailedLogins(t *testing.T) {
	c, _ := start(t)
	const right, wrong = "account=ada&password=open+sesame", "account=+ADA&password=guess"
	assert.Equal(t, map[int]int{401: 4}, c.together(4, "POST /login", "", wrong))
	assert.Equal(t, 200, c.do("POST /login", "", right).status)
	assert.Equal(t, map[int]int{401: 5, 429: 45}, c.together(50, "POST /login", "", wrong))
	assert.Equal(t, 429, c.do("POST /login", "", right).status)
	assert.Equal(t, 401, c.do("POST /login", "", "account=bob").status)
}

func TestAddressLimitComesFirst(t *testing.T) {
	tight := func(cfg *config) { cfg.perAddress = core.FixedWindow(2, time.Minute) }
	c, _ := start(t, tight)
	assert.Equal(t, map[int]int{401: 2, 429: 1}, c.together(3, "GET /api/items", "guess", ""))
	c, _ = start(t, tight, func(cfg *config) { cfg.allowList = "loopback" })
	assert.Equal(t, map[int]int{401: 3}, c.together(3, "GET /api/items", "guess", ""))
}

func TestTheBackendIsPaced(t *testing.T) {
	c, _ := start(t)
	began := time.Now()
	assert.Equal(t, map[int]int{200: 4}, c.together(4, "GET /api/report", "key-bob", ""))
	assert.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
}

func TestTwoProcessesShareOneBudget(t *testing.T) {
	args := []string{"-redis", testredis.Start(t).Addr, "-redis-timeout", "10s", "-on-store-error", "closed"}
	program := testproc.Build(t, ".")
	a, b := client{t, testproc.Serve(t, program, args...)}, client{t, testproc.Serve(t, program, args...)}
	assert.Equal(t, map[int]int{401: 3}, a.together(3, "POST /login", "", "account=ada"))
	assert.Equal(t, map[int]int{401: 2, 429: 3}, b.together(5, "POST /login", "", "account=ada"))
	assert.Equal(t, 204, a.do("DELETE /support/ada", desk, "").status)
	assert.Equal(t, 401, b.do("POST /login", "", "account=ada").status)
}
