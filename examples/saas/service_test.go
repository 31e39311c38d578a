package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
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
	"github.com/sluice/sluice/internal/testkit/testproc"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

const desk = "support-secret"

type client struct {
	t    *testing.T
	url  string
	addr string // sent as X-Forwarded-For
}

func (c client) from(addr string) client {
	c.addr = addr
	return c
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
		perAddress: core.TokenBucket(1000, time.Minute), supportToken: desk, proxies: "loopback",
	}
	for _, f := range change {
		f(&cfg)
	}
	s, err := newService(cfg)
	require.NoError(t, err)
	server := httptest.NewServer(s.handler)
	t.Cleanup(server.Close)
	return client{t: t, url: server.URL}, clock
}

func (c client) do(route, token, body string) answer {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.addr != "" {
		req.Header.Set("X-Forwarded-For", c.addr)
	}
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
	assert.Equal(t, 404, c.do("PUT /support/plan/acme/gold", desk, "").status)
	assert.Equal(t, 200, c.do("PUT /support/plan/acme/pro", desk, "").status)
	upgraded := c.do("GET /api/items", "key-ada", "").header
	assert.Equal(t, "589", upgraded.Get("X-RateLimit-Remaining"))
	assert.Contains(t, upgraded.Get("RateLimit-Policy"), `"api.day";q=50000`)
	assert.Contains(t, c.do("GET /support/usage?limiter=api&key=acme", desk, "").body, "day: 11 of 50000 used")
}

func TestUsersHaveTheirOwnRateAndShareAQuota(t *testing.T) {
	c, clock := start(t)
	for range 5 {
		assert.Equal(t, map[int]int{200: 10, 429: 5}, c.together(15, "GET /api/items", "key-ada", ""))
		assert.Equal(t, map[int]int{200: 10}, c.together(10, "GET /api/items", "key-amy", ""))
		clock.Advance(time.Minute)
	}
	assert.Equal(t, "42900", c.do("GET /api/items", "key-amy", "").header.Get("Retry-After"), "until midnight in Paris")
	assert.Equal(t, 200, c.do("GET /api/items", "key-bob", "").status)

	metrics := c.do("GET /metrics", "", "").body
	assert.Contains(t, metrics, `sluice_decisions_total{limit="day",limiter="api",outcome="refused"} 1`+"\n")
	assert.Regexp(t, `sluice_decisions_total{limit="1h-shadow",limiter="api",outcome="would-refuse"} [1-9]`, metrics)
	assert.Contains(t, metrics, `sluice_store_keys{store="main"}`)

	assert.Equal(t, "25 key=acme&limiter=api&member=ada\n1 key=acme&limiter=api&member=amy\n",
		c.do("GET /support/refused", desk, "").body)
	assert.Contains(t, c.do("GET /support/usage?limiter=api&key=acme", desk, "").body, "day: 100 of 100 used, all back in 11h55m0s")
	assert.Equal(t, 200, c.do("POST /support/unblock", desk, "limiter=api&key=acme").status)
	assert.Equal(t, 200, c.do("GET /api/items", "key-ada", "").status)
}

func TestSupportBlocksAUserOrAnOrganisation(t *testing.T) {
	c, _ := start(t)
	statuses := func() []int {
		return []int{c.do("GET /api/items", "key-ada", "").status, c.do("GET /api/items", "key-amy", "").status}
	}
	const acme, ada = "limiter=api&key=acme", "limiter=api&key=acme&member=ada"
	c.do("POST /support/block", desk, ada+"&for=1h")
	assert.Equal(t, []int{429, 200}, statuses())
	assert.Contains(t, c.do("GET /support/usage?"+ada, desk, "").body, "blocked for 1h0m0s")
	c.do("POST /support/block", desk, acme+"&for=1h")
	assert.Equal(t, []int{429, 429}, statuses())
	c.do("POST /support/unblock", desk, acme)
	assert.Equal(t, []int{429, 200}, statuses(), "a user's own block stays")
	c.do("POST /support/unblock", desk, ada)
	assert.Equal(t, []int{200, 200}, statuses())

	for _, bad := range []string{acme, acme + "&for=0s", "limiter=api&for=1h", "limiter=none&key=acme&for=1h"} {
		assert.Equal(t, 400, c.do("POST /support/block", desk, bad).status, bad)
	}
	assert.Equal(t, 401, c.do("POST /support/block", "key-ada", acme+"&for=1h").status)
	assert.Equal(t, 401, c.do("GET /support/refused", "", "").status)
	assert.Equal(t, []int{200, 200}, statuses())
}

func TestTrueCostsAndTheirHeaders(t *testing.T) {
	c, clock := start(t)
	assert.Equal(t, "3 tokens\n", c.do("POST /api/complete", "key-ada", "a few words").body)
	colleague := c.do("POST /api/complete", "key-amy", "more").header
	assert.Equal(t, "797", colleague.Get("X-RateLimit-Remaining-Tokens"), "less Ada's 3, and the estimate")
	assert.Equal(t, "19", colleague.Get("X-RateLimit-Remaining-Requests"))

	assert.Equal(t, 200, c.do("POST /api/complete", "key-bob", strings.Repeat("word ", 5000)).status)
	assert.Equal(t, 429, c.do("POST /api/complete", "key-bob", "in debt").status)
	assert.Contains(t, c.do("GET /support/usage?limiter=tokens&key=bigco", desk, "").body, "tokens: 5000 of 1000 used")
	assert.Contains(t, c.do("GET /support/usage?limiter=api&key=bigco", desk, "").body, "day: 1 of", "the plan gave the refusal back")
	clock.Advance(time.Minute)
	for i := range 21 {
		assert.Equal(t, i < 20, c.do("POST /api/complete", "key-bob", "short").status == 200)
	}
}

func TestAnOrganisationRunsTwoCompletionsAtOnce(t *testing.T) {
	c, _ := start(t)
	running := func(n string) func() bool {
		return func() bool {
			return strings.Contains(c.do("GET /support/usage?limiter=tokens&key=acme", desk, "").body, "running: "+n+" of 2 used")
		}
	}
	var uploads []net.Conn
	for _, token := range []string{"key-ada", "key-amy"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "POST /api/complete HTTP/1.1\r\nHost: saas\r\nContent-Length: 99\r\nAuthorization: Bearer "+token+"\r\n\r\nslow")
		require.NoError(t, err)
		uploads = append(uploads, conn)
	}
	require.Eventually(t, running("2"), 30*time.Second, 50*time.Millisecond)
	assert.Contains(t, c.do("POST /api/complete", "key-ada", "a third").body, "too many requests in flight")
	assert.Equal(t, 200, c.do("POST /api/complete", "key-bob", "another organisation").status)
	assert.Contains(t, c.do("GET /metrics", "", "").body, `sluice_decisions_total{limit="running",limiter="tokens",outcome="refused"} 1`+"\n")

	uploads[0].Close()
	require.Eventually(t, running("1"), 30*time.Second, 50*time.Millisecond)
	assert.Equal(t, 200, c.do("POST /api/complete", "key-ada", "a third").status)
}

func TestFailedLoginsBanTheAddressAndNotTheUser(t *testing.T) {
	c, _ := start(t)
	owner, stranger := c.from("198.51.100.7"), c.from("2001:db8::1")
	const right, wrong = "user=ada&password=open+sesame", "user=+ADA&password=guess"
	assert.Equal(t, map[int]int{401: 5, 429: 45}, stranger.together(50, "POST /login", "", wrong))
	for range 2 { // a success forgets the owner's typing errors
		assert.Equal(t, map[int]int{401: 4}, owner.together(4, "POST /login", "", wrong))
		assert.Equal(t, 200, owner.do("POST /login", "", right).status)
	}
	assert.Equal(t, "3600", stranger.do("POST /login", "", right).header.Get("Retry-After"))

	count, query, _ := strings.Cut(strings.TrimSpace(c.do("GET /support/refused", desk, "").body), " ")
	assert.Equal(t, "46", count)
	assert.Equal(t, 200, c.do("POST /support/unblock", desk, query).status)
	assert.Equal(t, 200, stranger.do("POST /login", "", right).status)
}

func TestAddressLimitComesFirst(t *testing.T) {
	tight := func(cfg *config) { cfg.perAddress = core.FixedWindow(2, time.Minute) }
	c, _ := start(t, tight)
	assert.Equal(t, map[int]int{401: 2, 429: 1}, c.together(3, "GET /api/items", "guess", ""))
	c, _ = start(t, tight, func(cfg *config) { cfg.allowList = "198.51.100.0/24" })
	assert.Equal(t, map[int]int{401: 3}, c.from("198.51.100.7").together(3, "GET /api/items", "guess", ""))
}

func TestTwoProcessesShareOneBan(t *testing.T) {
	args := []string{"-redis", testredis.Start(t).Addr, "-redis-timeout", "10s", "-on-store-error", "closed"}
	program := testproc.Build(t, ".")
	a, b := client{t: t, url: testproc.Serve(t, program, args...)}, client{t: t, url: testproc.Serve(t, program, args...)}
	assert.Equal(t, map[int]int{401: 3}, a.together(3, "POST /login", "", "user=ada"))
	assert.Equal(t, map[int]int{401: 2, 429: 3}, b.together(5, "POST /login", "", "user=ada"))
	const banned = "limiter=login&key=ada&member=127.0.0.1"
	assert.Regexp(t, "blocked for (1h|59m)", a.do("GET /support/usage?"+banned, desk, "").body)
	assert.Equal(t, 200, a.do("POST /support/unblock", desk, banned).status)
	assert.Equal(t, 401, b.do("POST /login", "", "user=ada").status)
}

func TestShutdownWaitsUntilRedisHasWhatAnOutageAdmitted(t *testing.T) {
	proxy := testredis.NewProxy(t, testredis.Start(t))
	proxy.Cut()
	redisClient := testredis.Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr}))
	s, err := newService(config{
		store: redisstore.New(redisClient, redisstore.Config{Timeout: 5 * time.Second}), perAddress: core.FixedWindow(1000, time.Hour), supportToken: desk,
	})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	stopping, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.serve(stopping, listener) }()
	for range 3 {
		client{t: t, url: "http://" + listener.Addr().String()}.do("GET /metrics", "", "")
	}
	stop()
	require.NoError(t, proxy.Mend())
	require.NoError(t, <-served)
	usage, err := s.limiters["address"].Usage(t.Context(), "127.0.0.1")
	require.NoError(t, err)
	assert.EqualValues(t, 3, usage[0].Used)
}
