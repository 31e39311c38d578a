package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
	"github.com/sluice/sluice/internal/testkit/testredis"
)

// Each replica is a process of its own, so that it has its own metrics and can be sent a signal.
func TestMain(m *testing.M) {
	if os.Getenv("BE_A_REPLICA") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// replica is the program, behind a reverse proxy.
type replica struct {
	t             *testing.T
	process       *exec.Cmd
	addr, metrics string
	proxy         http.Handler
}

func start(t *testing.T, redisAddr string) *replica {
	free := func() string {
		port, err := testredis.FreePort()
		require.NoError(t, err)
		return "127.0.0.1:" + port
	}
	r := &replica{t: t, addr: free(), metrics: free()}
	r.proxy = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.addr})
	r.process = exec.CommandContext(t.Context(), os.Args[0], "-addr", r.addr, "-metrics", r.metrics, "-redis", redisAddr)
	r.process.Env, r.process.Stderr = append(os.Environ(), "BE_A_REPLICA=1"), t.Output()
	require.NoError(t, r.process.Start())
	t.Cleanup(func() { _ = r.process.Wait() }) // It is killed with the context.
	testredis.Await(t, "the replica listens", func() bool { return listens(r.addr) && listens(r.metrics) })
	return r
}

func (r *replica) stop() {
	require.NoError(r.t, r.process.Process.Signal(syscall.SIGTERM))
	testredis.Await(r.t, "the replica takes no more requests", func() bool { return !listens(r.addr) })
}

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

// get asks as a client at that address, who also writes an X-Forwarded-For of their own.
func (r *replica) get(path, client, key string) *httptest.ResponseRecorder {
	w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	req.RemoteAddr = client + ":50000"
	req.Header.Set("Authorization", "Bearer "+key)
	req.Header.Set("X-Forwarded-For", "192.0.2."+strconv.Itoa(time.Now().Nanosecond()%251))
	r.proxy.ServeHTTP(w, req)
	return w
}

// upload sends a request but for its last byte. Finish sends that, and returns the status.
func (r *replica) upload(key string) (finish func() int) {
	conn, err := net.Dial("tcp", r.addr)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "POST /items HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 6\r\n\r\nname=", key)
	return func() int {
		fmt.Fprint(conn, "a")
		res, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(r.t, err)
		defer res.Body.Close()
		return res.StatusCode
	}
}

func (r *replica) awaitRunning(n float64) {
	testredis.Await(r.t, "the uploads have their slots", func() bool { return r.metric("sluice_gate_running") >= n })
}

// metric returns the sum of the series whose lines begin like this.
func (r *replica) metric(prefix string) (sum float64) {
	res, err := http.Get("http://" + r.metrics + "/metrics")
	require.NoError(r.t, err)
	defer res.Body.Close()
	for lines := bufio.NewScanner(res.Body); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			require.NoError(r.t, err)
			sum += value
		}
	}
	return sum
}

// acmesCounters reaches what the replicas have counted in Redis. Its second limit is the quota.
func acmesCounters(t *testing.T, server *testredis.Server) *core.Limiter {
	store := redisstore.New(server.Client(t), redisstore.Config{Timeout: 10 * time.Second})
	return core.MustNew(core.Config{Name: "account", Store: store, Limits: account{}.limits(), OnStoreError: core.FailClosed})
}

func TestEachAccountHasItsPlanAndItsRenewalDay(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	free, pro := r.get("/items", "198.51.100.7", "key-acme"), r.get("/items", "198.51.100.7", "key-bigco")
	require.Equal(t, []string{"items\n", "items\n"}, []string{free.Body.String(), pro.Body.String()})
	for reply, want := range map[*httptest.ResponseRecorder][]string{free: {"60", "1000", "999"}, pro: {"600", "1000000", "999999"}} {
		h := reply.Header()
		assert.Equal(t, want, []string{h.Get("X-RateLimit-Limit"), h.Get("X-RateLimit-Limit-Month"), h.Get("X-RateLimit-Remaining-Month")})
	}
	assert.Equal(t, 14, renewalDay(r, "key-bigco"))
	assert.Equal(t, 1, renewalDay(r, "key-acme"))
}

// renewalDay passes over degraded decisions, which a busy machine can cause. They promise only a second.
func renewalDay(r *replica, key string) (day int) {
	testredis.Await(r.t, "Redis decides", func() bool {
		before := r.metric("sluice_store_errors_total")
		seconds, err := strconv.Atoi(r.get("/items", "198.51.100.7", key).Header().Get("X-RateLimit-Reset-Month"))
		require.NoError(r.t, err)
		day = time.Now().Add(time.Duration(seconds) * time.Second).UTC().Day()
		return r.metric("sluice_store_errors_total") == before
	})
	return day
}

func TestAQuotaThatIsUsedUpIsRefusedByEveryReplica(t *testing.T) {
	server := testredis.Start(t)
	quota, err := acmesCounters(t, server).Plan(core.Monthly(1000, time.UTC))
	require.NoError(t, err)
	_, err = quota.AllowN(t.Context(), "acme", 1000)
	require.NoError(t, err)
	for _, r := range []*replica{start(t, server.Addr), start(t, server.Addr)} {
		// A busy machine can make a request too late for Redis. A new replica then knows of no use.
		testredis.Await(t, "the quota refuses", func() bool {
			return strings.Contains(r.get("/items", "198.51.100.7", "key-acme").Body.String(), "The monthly quota is used up.")
		})
		assert.Positive(t, r.metric(`sluice_decisions_total{limit="month",limiter="account",outcome="refused"}`))
		assert.Equal(t, http.StatusOK, r.get("/items", "198.51.100.7", "key-bigco").Code)
	}
}

func TestGuessingKeysIsLimitedByTheAddressThatTheProxySaw(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	assert.Equal(t, http.StatusUnauthorized, r.get("/items", "198.51.100.7", "guess").Code)
	guesses := 1
	for ; r.get("/items", "198.51.100.7", "guess").Code != http.StatusTooManyRequests; guesses++ {
		require.Less(t, guesses, 10_000)
	}
	for range 10 { // A shared budget would have room for the first, if that came late enough.
		assert.Equal(t, http.StatusUnauthorized, r.get("/items", "198.51.100.8", "guess").Code)
		assert.Equal(t, http.StatusOK, r.get("/healthz", "198.51.100.7", "").Code)
	}
	assert.InDelta(t, guesses+11, r.metric("sluice_decisions_total"), 0, "health checks are not counted")
}

func TestOnlyAdmittedRequestsReachTheGate(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	served := 0
	for ; r.get("/items", "198.51.100.7", "key-acme").Code == http.StatusOK; served++ {
		require.Less(t, served, 1000)
	}
	assert.InDelta(t, served, r.metric(`sluice_gate_admitted_total{gate="api"}`), 0)
	assert.InDelta(t, 16, r.metric(`sluice_gate_slots{gate="api"}`), 0)
}

func TestAnAccountThatStallsShutsNoOtherOutOfTheGate(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	for range 30 {
		r.upload("key-acme")
	}
	r.awaitRunning(14)
	assert.Equal(t, http.StatusOK, r.get("/items", "198.51.100.7", "key-bigco").Code)
}

func TestTheGateGrowsWhileHandlersAreQuick(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	testredis.Await(t, "the gate grows", func() bool {
		var uploads []func() int
		for range 30 {
			uploads = append(uploads, r.upload("key-bigco"))
		}
		time.Sleep(100 * time.Millisecond) // The gate takes a mean over at least this long.
		var wg sync.WaitGroup
		for _, finish := range uploads {
			wg.Go(func() { finish() })
		}
		wg.Wait()
		return r.metric("sluice_gate_slots") > 16
	})
}

func TestShutdownLetsARunningRequestFinish(t *testing.T) {
	r := start(t, testredis.Start(t).Addr)
	finish := r.upload("key-acme")
	r.awaitRunning(1)
	r.stop()
	assert.Equal(t, http.StatusOK, finish())
	assert.NoError(t, r.process.Wait())
}

func TestShutdownWaitsUntilRedisHasCountedAnOutage(t *testing.T) {
	server := testredis.Start(t)
	network := testredis.NewProxy(t, server)
	network.Cut()
	r := start(t, network.Addr)
	for range 7 {
		require.Equal(t, http.StatusOK, r.get("/items", "198.51.100.7", "key-acme").Code)
	}
	r.stop()
	require.NoError(t, network.Mend())
	require.NoError(t, r.process.Wait())

	usage, err := acmesCounters(t, server).Usage(t.Context(), "acme")
	require.NoError(t, err)
	assert.Equal(t, int64(7), usage[1].Used)
}

func TestThePageShowsTheWholeProgram(t *testing.T) {
	page, err := os.ReadFile("../../docs/production.md")
	require.NoError(t, err)
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	_, program, _ := strings.Cut(string(source), "\npackage main\n")
	assert.Contains(t, string(page), "```go\npackage main\n"+program+"```\n")
}
